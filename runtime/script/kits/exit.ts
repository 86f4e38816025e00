// Ends the process without losing what the app has stored.

import { saveChangedObjectsIfDue } from './storage';
import { system } from './system';
import { runTurnEndCallbacks } from './tasks';

export function exitProcess(status: number): never {
  saveChangedObjectsIfDue(true);
  runTurnEndCallbacks();
  return system.exit(status);
}
