// Lets the test runner take the errors that would otherwise end the process.

interface UncaughtErrorHandler {
  /** `wasInterrupted` means that the code was still running at its deadline. */
  handleException(error: unknown, wasInterrupted: boolean): void;
  handleRejection(reason: unknown): void;
}

export let uncaughtErrorHandler: UncaughtErrorHandler | undefined;

export function setUncaughtErrorHandler(handler: UncaughtErrorHandler): void {
  uncaughtErrorHandler = handler;
}
