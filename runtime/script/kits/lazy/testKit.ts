// `abilityDelegatorRegistry`, through which a test reaches its app.

import { BusinessError } from '../../../../bindings/kit/bridge';
import { type Context, getContext } from '../../../../bindings/kit/context';
import { invokeWithCallbackOrPromise } from '../callbacks';
import { writeLogLine } from '../log';
import { rejectUnknownMembers } from '../unsupported';

interface TestSession {
  /** What `getCurrentTopAbility` gives. */
  ability: { context: Context };
  timeoutMs: number;
  finish(message: string): void;
}

let session: TestSession | undefined;

export function startTestSession(started: TestSession): void {
  session = started;
}

function getSession(): TestSession {
  if (!session) throw new BusinessError(801, 'abilityDelegatorRegistry is available only under `abilitykit test`');
  return session;
}

const printMessage = (message: string): void => writeLogLine(false, String(message));

const delegator = rejectUnknownMembers(
  'AbilityDelegator',
  {
    getAppContext: (): Context => getContext().getApplicationContext(),
    getCurrentTopAbility: (...args: unknown[]) => invokeWithCallbackOrPromise(args, () => getSession().ability),
    print: (...args: unknown[]) => invokeWithCallbackOrPromise(args, printMessage),
    printSync: printMessage,
    finishTest: (...args: unknown[]) => invokeWithCallbackOrPromise(args, getSession().finish),
  },
  'it needs a HarmonyOS device',
);

export const abilityDelegatorRegistry = {
  AbilityLifecycleState: { UNINITIALIZED: 0, CREATE: 1, FOREGROUND: 2, BACKGROUND: 3, DESTROY: 4 },
  getAbilityDelegator: (): object => (getSession(), delegator),
  getArguments() {
    const { applicationInfo, currentHapModuleInfo } = getContext();
    const timeout = String(getSession().timeoutMs);
    return {
      bundleName: applicationInfo.name,
      parameters: { '-b': applicationInfo.name, '-m': currentHapModuleInfo.name, '-s timeout': timeout },
      testCaseNames: '',
      testRunnerClassName: 'OpenHarmonyTestRunner',
    };
  },
};
