// Dispatches the calls of an app's skills, and enforces their deadlines.

import type { Context } from '../../../bindings/kit/context';
import {
  type IncomingConnection,
  type InstanceInfo,
  type Platform,
  type AbilityInstance,
  sendResponse,
  describeError,
  loadClass,
} from '../../../bindings/kit/host';
import { AsyncContext, catchUntracked, enableDeadlines, enableTracking, enterContext, openCalls } from './asyncContext';
import { startModule } from './lifecycle';
import { writeLogLine } from './log';
import { type Invocation, SkillCall, isHostDraining } from './skillCall';
import { system } from './system';

const INVALID_PARAMETER = 401;
/** The reply that makes `src/client/skills.rs` send the call to the next process. */
const DRAINING_REPLY = 'draining';

type Skill = NonNullable<IncomingConnection['skill']>;
type SkillInstance = Record<string, unknown>;
type SkillClass = new () => SkillInstance;

const getFileStem = (path: string): string => path.slice(path.lastIndexOf('/') + 1).replace(/\.\w+$/, '');

/** `scriptPath` only selects among `skill.entries`, so it cannot refer to any other file. */
function selectEntries(skill: Skill, scriptPath: string | null): string[] {
  if (!scriptPath) return skill.entries;
  if (scriptPath.startsWith('/') || scriptPath.split('/').includes('..')) {
    throw new RangeError(`scriptPath ${scriptPath} must stay inside the skill's directory`);
  }
  const exactPath = `${skill.directory}/${scriptPath.replace(/^\.\//, '')}`;
  if (skill.entries.includes(exactPath)) return [exactPath];
  const entries = skill.entries.filter((entry) => getFileStem(entry) === getFileStem(scriptPath));
  if (entries.length === 0) throw new RangeError(`scriptPath ${scriptPath} is none of the srcEntries of ${skill.name}`);
  return entries;
}

/** By entry file. A warm call reaches its method without a promise job. */
const classes = new Map<string, SkillClass>();

/** Returns what the method returns, or a promise for that if an entry must be loaded first. */
function invokeFunction(platform: Platform, entries: string[], context: Context, call: SkillCall): unknown {
  const { functionName, argv } = call.invocation;
  const methodNames: string[] = [];
  const searchFrom = (index: number): unknown => {
    const entry = functionName in Object.prototype ? undefined : entries[index];
    if (entry === undefined) {
      const alternatives = methodNames.length > 0 ? `, which have ${methodNames.join(', ')}` : '';
      return call.fail(`skill function '${functionName}' not found in srcEntries${alternatives}`, INVALID_PARAMETER);
    }
    call.script = entry.slice(context.bundleCodeDir.length + 1);
    const skillClass = classes.get(entry);
    if (!skillClass) {
      return loadClass<SkillInstance>(platform, entry).then(
        (loaded) => (classes.set(entry, loaded), searchFrom(index)),
      );
    }
    const instance = new skillClass();
    const method = instance[functionName];
    if (typeof method === 'function') return method.call(instance, { requestCode: call.requestCode, context }, ...argv);
    const names = Object.getOwnPropertyNames(Object.getPrototypeOf(instance));
    methodNames.push(...names.filter((name) => name !== 'constructor'));
    return searchFrom(index + 1);
  };
  return searchFrom(0);
}

function startCall(platform: Platform, skill: Skill, context: Context, call: SkillCall): void {
  const { scriptPath, timeoutMs } = call.invocation;
  if (call.deadline <= performance.now()) return call.fail(`timed out after ${timeoutMs / 1000} s, before it started`);
  let entries: string[];
  try {
    entries = selectEntries(skill, scriptPath);
  } catch (error) {
    return call.fail((error as Error).message, INVALID_PARAMETER);
  }
  enterContext(call);
  // A synchronous throw reaches `onException`, in this context.
  const result = invokeFunction(platform, entries, context, call);
  catchUntracked(result, (error) => {
    enterContext(call);
    reportError(call, error);
  });
}

/** A one-way request holds the id of a call that its caller has cancelled. */
function cancelCall(connection: number, id: number): void {
  for (const call of openCalls as Set<SkillCall>)
    if (call.connection === connection && call.id === id) call.cutOff('cancelled by its caller');
}

export async function runSkills(platform: Platform, info: InstanceInfo, context: Context): Promise<AbilityInstance> {
  enableTracking();
  enableDeadlines();
  system.enableHeartbeat();
  // Not the root context, so that a transaction that a failed `onCreate` leaves open is rolled back.
  enterContext(new AsyncContext());
  await startModule(platform, info, context);
  return {
    // A call whose caller has disconnected stays open, so that its deadline still applies.
    connect: ({ handle, skill }) => ({
      request(id, body) {
        if (id === 0) return cancelCall(handle, Number(body));
        if (isHostDraining()) return sendResponse({ respond: { connection: handle, id, body: DRAINING_REPLY } });
        if (skill) startCall(platform, skill, context, new SkillCall(handle, id, JSON.parse(body) as Invocation));
      },
    }),
    destroy() {},
  };
}

/** Fails the call that threw `error`, or logs `error` if no caller is waiting for it. */
export function reportError(context: AsyncContext, error: unknown): void {
  if (!(context instanceof SkillCall && context.isOpen)) writeLogLine(true, `Uncaught ${describeError(error)}`);
  else if (performance.now() >= context.deadline) context.timeOut();
  else context.fail(describeError(error));
}

/** Fails the calls that have timed out or can never complete. Returns the time to the next deadline. */
export function checkOpenCalls(isProcessIdle: boolean): number | undefined {
  const now = performance.now();
  let nextDeadline = Infinity;
  for (const call of openCalls as Set<SkillCall>) {
    if (call.deadline <= now) call.timeOut();
    else if (!isProcessIdle) nextDeadline = Math.min(nextDeadline, call.deadline);
    else if (call.lastError) call.fail(describeError(call.lastError));
    else call.fail('it has nothing left to wait for, and has not called scriptManager.completeArkTSScriptInApp');
  }
  return nextDeadline < Infinity ? nextDeadline - now : undefined;
}
