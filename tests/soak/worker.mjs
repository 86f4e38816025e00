// A client process. It does what its parent asks, one request at a time.
import fs from 'node:fs';

import { JOBS } from './jobs.mjs';

const heldDescriptors = [];

const CONTROL_COMMANDS = {
  collectGarbage: () => globalThis.gc(),
  /** Opens descriptors until only `freeCount` are left. */
  holdDescriptors(freeCount) {
    try {
      for (;;) heldDescriptors.push(fs.openSync('/dev/null'));
    } catch {
      CONTROL_COMMANDS.releaseDescriptors(freeCount);
    }
  },
  releaseDescriptors: (count) => heldDescriptors.splice(0, count).forEach((fd) => fs.closeSync(fd)),
};

process.on('message', async ({ job, args }) => {
  try {
    process.send({ value: await (JOBS[job] ?? CONTROL_COMMANDS[job])(...args) });
  } catch ({ code, message }) {
    process.send({ error: { code, message } });
  }
});
