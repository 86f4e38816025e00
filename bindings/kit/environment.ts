// The JavaScript environment variables. They differ from the process's in a Worker, and once `process.env` is replaced.

import { callNow } from './bridge';

type Environment = Record<string, unknown>;

let getEnvironment: () => Environment | undefined = () => undefined;
/** The library's `is_forwarded` for each name seen so far. */
const isForwardedByName = new Map<string, boolean>();

/**
 * Makes `source` the environment of commands, except while it returns `undefined`. Its current value also selects the
 * state directory.
 */
export function setEnvironmentSource(source: () => Environment | undefined): void {
  getEnvironment = source;
  const environment = source();
  if (environment) callNow({ selectBroker: readVariables(environment, () => true) });
}

/** The variables that a command may inherit, or `undefined` if they are the process's. */
export function readForwardedVariables(): Record<string, string> | undefined {
  const environment = getEnvironment();
  return environment && readVariables(environment, isForwarded);
}

function isForwarded(name: string): boolean {
  return isForwardedByName.getOrInsertComputed(name, () => callNow({ isVariableForwarded: name }));
}

/** Includes inherited properties, as `child_process` does. `for...in` takes four times as long on `process.env`. */
function readVariables(environment: Environment, isSelected: (name: string) => boolean): Record<string, string> {
  const variables: Record<string, string> = {};
  for (let owner = environment; owner && owner !== Object.prototype; owner = Object.getPrototypeOf(owner)) {
    for (const name of Object.getOwnPropertyNames(owner)) {
      const value = isSelected(name) ? environment[name] : undefined;
      if (value !== undefined) variables[name] = String(value);
    }
  }
  return variables;
}
