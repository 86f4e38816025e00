// How a skill's script reports its result.

import { BusinessError } from './bridge';
import type { Context } from './context';
import * as check from './expect';
import { type ExecuteResult, openRequests } from './openRequests';

export interface ArkTSScriptInfo {
  readonly requestCode: string;
  readonly context: Context;
}

export type { ExecuteResult };

/** Must be called once for each call, on success and on failure. */
export function completeArkTSScriptInApp(context: Context, requestCode: string, result: ExecuteResult): Promise<void> {
  check.expect(arguments.length >= 3, 'Too few parameters.');
  const owner: Record<string, unknown> = check.isObject(context) ? context : {};
  if (!check.isObject(owner['abilityInfo'] ?? owner['extensionAbilityInfo']))
    throw new BusinessError(16000020, 'context must be info.context');
  const key = ['number', 'bigint'].includes(typeof requestCode) ? String(requestCode) : requestCode;
  check.expect(typeof key === 'string' && key !== '', 'requestCode must be a non-empty string');
  check.expect(check.isObject(result), 'result must be a valid ExecuteResult');
  check.optionNames(result, 'result', ['code', 'result', 'uris', 'flags']);

  const complete = openRequests.get(key);
  if (!complete)
    return Promise.reject(new BusinessError(16000003, `request ${key} is unknown, timed out or already completed`));
  return complete({
    code: Number(result.code) | 0,
    result: check.isObject(result.result) ? result.result : undefined,
    uris: Array.isArray(result.uris) ? result.uris.filter((uri) => typeof uri === 'string') : undefined,
    flags: typeof result.flags === 'number' ? result.flags >>> 0 : undefined,
  });
}
