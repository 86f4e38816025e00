// The entry point of a host for JavaScript abilities. preload.ts runs first.

import { pathToFileURL } from 'node:url';
import { runInNewContext } from 'node:vm';

import './index';
import { describeError, isConnectionClosedError, serve } from '../kit/host';

/** Node adds the source location to a module's syntax error only when the error passes through a script. */
function throwWithSourceLocation(error: unknown): never {
  if (error instanceof SyntaxError) runInNewContext('throw error', { error });
  throw error;
}

process.on('uncaughtException', (error) => {
  // An app with its own listener handles the error itself.
  if (process.listenerCount('uncaughtException') > 1) return;
  if (isConnectionClosedError(error)) return console.error(`Uncaught ${describeError(error)}`);
  console.error(error);
  process.exit(1);
});

void serve({
  load: (file) => import(pathToFileURL(file).href).catch(throwWithSourceLocation),
  crash: (error) =>
    process.nextTick(() => {
      throw error;
    }),
  // The app's pending timers must not keep the process alive.
  exit: () => process.exit(0),
});
