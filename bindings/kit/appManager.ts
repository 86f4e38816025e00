// Installs apps, changes their grants, watches them, and serves them as a daemon.

import { call, callNow, runWithListener, startOperation } from './bridge';
import * as check from './expect';
import { readForwardedVariables } from './environment';
import {
  BindingEvent,
  type BundleSummary,
  type Grantee as GranteeVariant,
  type InstallReport,
  type Right as RightVariant,
  type WatchEvent,
  type WatchTopic,
} from './operations';

export { type AbilityClass, type Daemon, serve } from './daemon';
export type { BundleSummary, Diagnostic, InstallReport, WatchEvent, WatchEventType, WatchTopic } from './operations';

export interface InstallOptions {
  /** Makes it a system app, with every permission that it requests. */
  system?: boolean;
  /** Uses the project in place, so that each edit applies from the next call. */
  link?: boolean;
  /** When the app expires. */
  expires?: Date;
  /** Also creates this clone, with its own data and process. */
  clone?: number;
}

/** An app's bundle name, or a user or a group of the system broker. */
export type Grantee = string | { uid: number } | { gid: number };

/**
 * A permission, with or without `ohos.permission.`; for an app, a path or a network host; for a user or a group, counting
 * as a system app, or serving a bundle as a daemon.
 */
export type Right =
  | string
  | { path: string; writable?: boolean }
  | { host: string }
  | { system: true }
  | { serve: string };

export interface Watcher {
  /** Ends the watch, which otherwise keeps the process alive. */
  close(): void;
}

const INSTALL_OPTION_NAMES = ['system', 'link', 'expires', 'clone'];
const TOPICS: readonly string[] = ['apps', 'cards', 'skills'] satisfies WatchTopic[];

function readUnixTime(value: unknown, name: string): number {
  check.expect(value instanceof Date && !Number.isNaN(value.getTime()), `${name} must be a valid Date`);
  return Math.floor(value.getTime() / 1000);
}

/** Installs or updates the app in `directory`. An invalid card or skill is in `diagnostics`, and the rest installs. */
export function install(directory: string, options?: InstallOptions): Promise<InstallReport> {
  const fields = check.optional(check.object, options, 'options') ?? {};
  check.optionNames(fields, 'options', INSTALL_OPTION_NAMES);
  const installApp = {
    directory: check.text(directory, 'directory'),
    system: check.optional(check.boolean, fields.system, 'system') ?? false,
    link: check.optional(check.boolean, fields.link, 'link') ?? false,
    expires: check.optional(readUnixTime, fields.expires, 'expires'),
    clone: check.optional(check.uint32, fields.clone, 'clone'),
    environment: readForwardedVariables(),
  };
  return call({ installApp });
}

/** Removes an app with its cards and data or, with `clone`, only that clone. */
export function uninstall(bundleName: string, clone?: number): Promise<void> {
  const bundle = check.text(bundleName, 'bundleName');
  return call({ uninstallApp: { bundle, clone: check.optional(check.uint32, clone, 'clone') } });
}

/** The installed apps, ordered by name. */
export function getAllApps(): Promise<BundleSummary[]> {
  return call('listApps');
}

function readGrantee(grantee: Grantee): GranteeVariant {
  if (typeof grantee === 'string') return { Bundle: grantee };
  const { uid, gid } = check.object(grantee, 'grantee');
  check.expect((uid === undefined) !== (gid === undefined), 'grantee must have either uid or gid');
  return gid === undefined ? { User: check.uint32(uid, 'uid') } : { Group: check.uint32(gid, 'gid') };
}

function readRight(right: Right): RightVariant {
  if (typeof right === 'string') return { Permission: right };
  const { path, writable, host, system, serve } = check.object(right, 'right');
  check.optionNames(right, 'right', ['path', 'writable', 'host', 'system', 'serve']);
  const keyCount = [path, host, system, serve].filter((value) => value !== undefined).length;
  check.expect(keyCount === 1, 'right must have exactly one of path, host, system and serve');
  if (host !== undefined) return { Host: check.text(host, 'host') };
  if (serve !== undefined) return { Serve: check.text(serve, 'serve') };
  if (path !== undefined)
    return {
      Path: { path: check.text(path, 'path'), writable: check.optional(check.boolean, writable, 'writable') ?? false },
    };
  check.expect(system === true, 'system must be true');
  return 'System';
}

/** Grants a right, as `abilitykit grant` does. */
export function grant(grantee: Grantee, right: Right): Promise<void> {
  return call({ setGrant: { grantee: readGrantee(grantee), right: readRight(right), held: true } });
}

/** Revokes a right, from running processes too. */
export function revoke(grantee: Grantee, right: Right): Promise<void> {
  return call({ setGrant: { grantee: readGrantee(grantee), right: readRight(right), held: false } });
}

/**
 * Reports each change of `topics` after it has resolved. Each topic takes the permissions of its listing. When the
 * broker stops, `onEvent` gets `reset`, and the watch resumes with the next call.
 */
export function watch(topics: WatchTopic[], onEvent: (event: WatchEvent) => void): Promise<Watcher> {
  for (const topic of check.stringArray(topics, 'topics'))
    check.expect(TOPICS.includes(topic), `topics has ${JSON.stringify(topic)}; use ${TOPICS.join(', ')}`);
  check.expect(typeof onEvent === 'function', 'onEvent must be a function');
  const listener = (event: BindingEvent, _handle: number, text: string): void => {
    if (event === BindingEvent.Notice) onEvent(JSON.parse(text) as WatchEvent);
  };
  return runWithListener(listener, (token) => startOperation({ watch: { topics, listener: token } })).then((handle) => {
    let isOpen = true;
    const close = (): void => {
      if (isOpen) callNow({ unwatch: handle });
      isOpen = false;
    };
    return { close };
  });
}
