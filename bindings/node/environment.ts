import { isProxy } from 'node:util/types';
import { isMainThread } from 'node:worker_threads';

/**
 * Whether `env` is Node's view of the process's `environ`, and not an object that has replaced it. Only that view
 * rejects an empty property descriptor, which changes nothing on any other object.
 */
function isProcessEnvironment(env: NodeJS.ProcessEnv): boolean {
  if (!isMainThread || isProxy(env) || !Object.hasOwn(env, 'PATH')) return false;
  try {
    Object.defineProperty(env, 'PATH', {});
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ERR_INVALID_OBJECT_DEFINE_PROPERTY';
  }
}

const processEnvironment = isProcessEnvironment(process.env) ? process.env : undefined;

/** `undefined` while `process.env` is the process's environment, which the library reads faster than JavaScript. */
export function getOverridingEnvironment(): NodeJS.ProcessEnv | undefined {
  return process.env === processEnvironment ? undefined : process.env;
}
