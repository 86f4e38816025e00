// Snapshots of directory trees, to compare with what change tracking reports and restores.
import { hash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';

/** Temporarily adds the permissions that an ordinary user needs to read `file`. */
function readUnlocked(file, mode, requiredBits, read) {
  if ((mode & requiredBits) === requiredBits) return read();
  fs.chmodSync(file, mode | requiredBits);
  try {
    return read();
  } finally {
    fs.chmodSync(file, mode);
  }
}

/** Maps each path to its mode and content and, with hard links, to the first name of its file. */
export function takeSnapshot(root) {
  const [snapshot, firstNames] = [{}, new Map()];
  const visit = (relative) => {
    const file = path.join(root, relative);
    const status = fs.lstatSync(file);
    const entry = (snapshot[relative] = { mode: status.mode.toString(8) });
    if (status.isDirectory()) {
      const visitChildren = () => {
        for (const name of fs.readdirSync(file).toSorted()) visit(path.join(relative, name));
      };
      return readUnlocked(file, status.mode, 0o500, visitChildren);
    }
    entry.firstName = firstNames.getOrInsert(status.ino, relative);
    if (status.isSymbolicLink()) entry.content = fs.readlinkSync(file);
    if (status.isFile())
      entry.content = readUnlocked(file, status.mode, 0o400, () => hash('sha1', fs.readFileSync(file)));
  };
  visit('.');
  return snapshot;
}

/** The `changes` that lead from one snapshot to another. */
export function listDifferences(before, after) {
  const getKind = (name) => {
    if (!before[name] || !after[name]) return before[name] ? 'deleted' : 'created';
    return (before[name].mode !== after[name].mode || before[name].content !== after[name].content) && 'modified';
  };
  const names = Object.keys({ ...before, ...after }).toSorted();
  return names.filter(getKind).map((name) => ({ path: name, kind: getKind(name) }));
}
