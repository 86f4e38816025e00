// Clients that do every kind of work at once, and the count of what succeeded.
import assert from 'node:assert/strict';

import { Client } from './client.mjs';
import { RECOVERY_TIMEOUT_MS } from './processes.mjs';

/** The number of operations in one request. An interrupted batch is not counted. */
export const BATCH_SIZES = {
  commands: 10,
  messages: 5000,
  connects: 3,
  skills: 5,
  writes: 1,
  sockets: 5,
  downloads: 5,
  approvals: 4,
  undos: 2,
};
const CLIENT_JOBS = ['commands', 'commands', ...Object.keys(BATCH_SIZES)];

export class ClientPool {
  members = CLIENT_JOBS.map((job) => ({ job, client: new Client() }));
  completedCounts = Object.fromEntries(Object.keys(BATCH_SIZES).map((job) => [job, 0]));
  #acknowledged = 0;

  /** Works until `quotas` have succeeded. `onError` throws to stop retrying. */
  async runRound(quotas, onError) {
    const remainingCounts = { ...quotas };
    const runClient = async ({ job, client }) => {
      while (remainingCounts[job] > 0) {
        const count = Math.min(remainingCounts[job], BATCH_SIZES[job]);
        remainingCounts[job] -= count;
        await this.#retryJob(client, job, count, onError);
        this.completedCounts[job] += count;
      }
    };
    await Promise.all(this.members.map(runClient));
  }

  async #retryJob(client, job, count, onError) {
    for (const deadline = Date.now() + RECOVERY_TIMEOUT_MS; ;) {
      const { value, error } = await client.tryJob(job, count, this.#acknowledged);
      if (!error && job === 'writes') this.#acknowledged = value;
      if (!error) return;
      onError(job, error);
      assert.ok(Date.now() < deadline, `${job} never recovers: ${error.message}`);
    }
  }

  killClients() {
    for (const { client } of this.members) client.kill();
  }
}

export const failOnError = (job, { code, message }) => assert.fail(`${job} failed with ${code}: ${message}`);
