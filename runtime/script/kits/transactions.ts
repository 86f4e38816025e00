// Rolls back the transactions that a skill call or service request leaves open, which would block all other writes.

import { type AsyncContext, getCurrentContext, rootContext } from './asyncContext';
import { writeLogLine } from './log';

/** A transaction that begins near or after its call's deadline may stay open for this long. */
const MIN_TRANSACTION_TIMEOUT_MS = 10_000;

interface OpenTransaction {
  context: AsyncContext;
  expiresAt: number;
  rollBack(): void;
}

const openTransactions = new Set<OpenTransaction>();

/** Assigns a transaction to the current context. Returns the function to call when the transaction ends. */
export function registerTransaction(rollBack: () => void): () => void {
  const context = getCurrentContext();
  const expiresAt = Math.max(context.deadline, performance.now() + MIN_TRANSACTION_TIMEOUT_MS);
  const transaction = { context, expiresAt, rollBack };
  if (context !== rootContext) openTransactions.add(transaction);
  return () => void openTransactions.delete(transaction);
}

function rollBackWhere(isAbandoned: (transaction: OpenTransaction) => boolean): void {
  for (const transaction of openTransactions) {
    if (!isAbandoned(transaction)) continue;
    openTransactions.delete(transaction);
    writeLogLine(true, 'A call has ended with its transaction open, which is rolled back.');
    transaction.rollBack();
  }
}

export function rollBackTransactions(failedContext: AsyncContext): void {
  rollBackWhere(({ context }) => context === failedContext);
}

/** A call may report first and commit later, so its transaction stays open while its code can still run. */
export function rollBackAbandonedTransactions(isProcessIdle: () => boolean): void {
  if (openTransactions.size === 0) return;
  const [now, isIdle] = [performance.now(), isProcessIdle()];
  rollBackWhere(
    ({ context, expiresAt }) => !context.isOpen && (isIdle || context.pendingCount === 0 || now >= expiresAt),
  );
}
