// `exec` and `undoChanges` through the C API, with the results and errors of their Node counterparts.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

import { getToolPath } from './fixture.mjs';

async function callTool(...args) {
  const value = JSON.parse((await promisify(execFile)(getToolPath('exec'), args)).stdout);
  if (value.code) throw Object.assign(new Error(), value);
  return value;
}

export const execThroughC = (cmd, { workDir = '', policy = {}, trackChanges = false, env = {} }) =>
  callTool(workDir, JSON.stringify(policy), String(trackChanges), cmd, ...Object.entries(env).flat());
export const undoThroughC = (changeSetId) => callTool(changeSetId);
