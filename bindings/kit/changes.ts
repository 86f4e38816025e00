// Lists, shows and undoes what commands with `trackChanges` changed.

import { call } from './bridge';
import * as check from './expect';
import type { ChangeReport, ChangeSetInfo } from './operations';

export type { Change, ChangeKind, ChangeReport, ChangeSetInfo, UnsavedPath, UnsavedReason } from './operations';

/** The caller's change sets, newest first: those of the project that contains `workDir`, or else all. */
export function listChangeSets(workDir?: string): Promise<ChangeSetInfo[]> {
  return call({ listChangeSets: { workDir: check.optional(check.string, workDir, 'workDir') } });
}

/** Like the changes in a command's result, with up to 100,000 paths. */
export function getChanges(changeSetId: string): Promise<ChangeReport> {
  return call({ getChanges: check.text(changeSetId, 'changeSetId') });
}

/** A unified diff. Binary files are only named. */
export function getChangeDiff(changeSetId: string): Promise<string> {
  return call({ getChangeDiff: check.text(changeSetId, 'changeSetId') });
}

/**
 * Restores what a change set changed, and resolves to the changes that this made. Its `unsaved` paths are not
 * restored. If a path was edited later, it rejects with 401, names the conflicts and changes nothing.
 */
export function undoChanges(changeSetId: string): Promise<ChangeReport> {
  return call({ undoChanges: check.text(changeSetId, 'changeSetId') });
}
