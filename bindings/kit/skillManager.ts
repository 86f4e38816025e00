// Finds, describes and calls the Skills that apps publish.

import type { AbortSignalLike } from './abort';
import { call, convertThrowToRejection, encodeJson } from './bridge';
import { withCallOptions } from './callOptions';
import * as check from './expect';
import type { ExecuteResult } from './openRequests';
import type { SkillScope } from './operations';

export enum SkillType {
  APP_SKILL = 0,
  /** An instruction-only skill, which has no script. */
  INDEPENDENT_SKILL = 1,
}

export enum SkillInfoFlag {
  GET_SKILL_INFO_DEFAULT = 0,
  GET_SKILL_INFO_WITH_DESCRIPTION = 1,
  GET_SKILL_INFO_WITH_SRC_ENTRIES = 2,
  GET_SKILL_INFO_WITH_PERMISSIONS = 4,
  GET_SKILL_INFO_WITH_REQUEST_PERMISSIONS = 8,
}

export interface SkillInfo {
  bundleName: string;
  moduleName: string;
  skillName: string;
  skillType: SkillType;
  skillPath: string;
  abilityName: string;
  versionCode: number;
  version: string;
  visibility: 'private' | 'system' | 'public';
  description?: string;
  srcEntries?: string[];
  permissions?: string[];
  requestPermissions?: string[];
  /** The skill is for the user to invoke, so a model must not be offered it. `match` omits it. */
  disableModelInvocation?: boolean;
}

export interface SkillCall {
  skillName: string;
  functionName: string;
  /** `{arg1, arg2, …}`, or an array. The script gets each as a string. */
  args?: Record<string, unknown> | unknown[];
  /** Needed only when two apps have a skill of this name. */
  bundleName?: string;
  moduleName?: string;
  scriptPath?: string;
  /** In seconds, up to 1800. The default is 180. */
  timeout?: number;
  /** Cancels the call, which then rejects with the signal's reason. */
  signal?: AbortSignalLike;
}

export interface SkillMatch {
  bundleName: string;
  skillName: string;
  /** The best-matching function. */
  functionName?: string;
  score: number;
}

export interface SkillFunction {
  name: string;
  summary: string;
  /** The documented call, ready for `cliManager.execCmd`. */
  command: string;
  argsSchema?: Record<string, unknown>;
  resultSchema?: Record<string, unknown>;
}

export interface SkillDescription {
  description: string;
  /** The SKILL.md, without its front matter. */
  body: string;
  triggers: string[];
  exclusions: string[];
  functions: SkillFunction[];
  /** What the skill needs of its environment. */
  compatibility?: string;
  /** The skill is for the user to invoke, so a model must not be offered it. `match` omits it. */
  disableModelInvocation?: boolean;
}

function querySkills(scope: SkillScope, flags: number, userId?: number, only?: [string, string]): Promise<SkillInfo[]> {
  const query = { scope, only, userId: check.optional(check.integer, userId, 'userId') };
  const flagBits = check.integer(flags, 'flags');
  return convertThrowToRejection(() => call({ querySkills: { ...query, flags: check.uint32(flagBits, 'flags') } }));
}

function querySkill(
  scope: SkillScope,
  moduleName: string,
  skillName: string,
  flags: number,
  userId?: number,
): Promise<SkillInfo> {
  const only: [string, string] = [check.string(moduleName, 'moduleName'), check.string(skillName, 'skillName')];
  return querySkills(scope, flags, userId, only).then((infos) => infos[0] as SkillInfo);
}

export function getSkillInfoForSelf(moduleName: string, skillName: string, flags: number): Promise<SkillInfo> {
  return querySkill('Own', moduleName, skillName, flags);
}

export function getSkillInfosForSelf(flags: number): Promise<SkillInfo[]> {
  return querySkills('Own', flags);
}

export function getSkillInfo(
  bundleName: string,
  moduleName: string,
  skillName: string,
  flags: number,
  userId?: number,
): Promise<SkillInfo> {
  return querySkill({ Bundle: check.string(bundleName, 'bundleName') }, moduleName, skillName, flags, userId);
}

export function getSkillInfos(bundleName: string, flags: number, userId?: number): Promise<SkillInfo[]> {
  return querySkills({ Bundle: check.string(bundleName, 'bundleName') }, flags, userId);
}

export function getAllSkillInfos(flags: number, userId?: number): Promise<SkillInfo[]> {
  return querySkills('All', flags, userId);
}

/** Calls a skill's function. A failure that the skill reports resolves; an exception or a timeout rejects. */
export function execute(request: SkillCall): Promise<ExecuteResult> {
  const source = check.object(request, 'request');
  check.expect(source.args === undefined || typeof source.args === 'object', 'args must be an object or an array');
  const skillCall = {
    skillName: check.text(source.skillName, 'skillName'),
    functionName: check.text(source.functionName, 'functionName'),
    args: check.optional(encodeJson, source.args, 'args'),
    bundleName: check.optional(check.string, source.bundleName, 'bundleName'),
    moduleName: check.optional(check.string, source.moduleName, 'moduleName'),
    scriptPath: check.optional(check.string, source.scriptPath, 'scriptPath'),
    timeout: check.optional(check.seconds, source.timeout, 'timeout'),
  };
  check.optionNames(source, 'request', [...Object.keys(skillCall), 'signal']);
  const start = (): Promise<ExecuteResult> => call({ executeSkill: skillCall });
  return request.signal ? withCallOptions({ signal: request.signal }, start) : start();
}

/** Ranks skills by their relevance to `text`, best first. The default `limit` is 5. */
export function match(text: string, options?: { limit?: number }): Promise<SkillMatch[]> {
  if (check.isObject(options)) check.optionNames(options, 'options', ['limit']);
  return call({
    matchSkills: { text: check.string(text, 'text'), limit: check.optional(check.integer, options?.limit, 'limit') },
  });
}

export function describe(skillName: string, bundleName?: string): Promise<SkillDescription> {
  return call({
    describeSkill: {
      skillName: check.text(skillName, 'skillName'),
      bundleName: check.optional(check.string, bundleName, 'bundleName'),
    },
  });
}

/** Opens a file that a skill's result lists in `uris`. Resolves to a file descriptor, which the caller must close. */
export function openUri(uri: string): Promise<number> {
  return call({ openUri: check.text(uri, 'uri') });
}
