// One test, or another step that can fail: runs its code under a timeout, and decides its result.

import { type BusinessError, callNow } from '../../../../bindings/kit/bridge';
import { describeError } from '../../../../bindings/kit/host';
import { setTurnTimeout } from '../asyncContext';
import { timers } from '../tasks';
import { MISSING_PACKAGE_CAUSE } from '../unsupported';

const MAX_OUTPUT_LINES = 200;
const MAX_LINE_LENGTH = 4096;
const MAX_MESSAGE_LENGTH = 16_384;
/** hypium logs about twenty lines for each test. */
const HYPIUM_LOG_PATTERN = /^\s*(?:\[Hypium\]|OHOS_REPORT_|\[suite end\])/;
const HYPIUM_FRAME_PATTERN = /@ohos[/+]hypium/;

/** Mirrors `TestResult` in the CLI's `testing/report.rs`. */
export interface TestResult {
  suite: string;
  name: string;
  status: 'passed' | 'failed' | 'skipped';
  durationMs: number;
  needsDevice?: boolean;
  message?: string | undefined;
  location?: string | undefined;
  stack?: string | undefined;
  output: string[];
}

export type TestBody = (...args: unknown[]) => unknown;

/** The frames of `stack` outside hypium, innermost first. */
function listAppFrames(stack: unknown): string[] {
  const frames = typeof stack === 'string' ? stack.split('\n') : [];
  return frames
    .filter((frame) => /^\s+at /.test(frame) && !HYPIUM_FRAME_PATTERN.test(frame))
    .map((frame) => frame.trim());
}

/** `file:line:column` of the innermost frame of `stack` outside hypium. */
export function findLocation(stack: unknown): string | undefined {
  return /\((.*)\)$/.exec(listAppFrames(stack)[0] ?? '')?.[1];
}

function formatMessage(error: unknown): string {
  if (!(error instanceof Error)) return describeError(error);
  const { code, expectMsg } = error as { code?: unknown; expectMsg?: string };
  const type = error.name === 'AssertException' ? expectMsg : [error.name, code].join(' ').trim();
  return [type, error.message].filter(Boolean).join(': ');
}

export class TestCase {
  readonly #output: string[] = [];
  #failure?: { error: unknown };
  /** The first error 801, even if the app caught it. */
  unsupportedError: BusinessError<unknown> | undefined;
  #unhandledRejection?: { reason: unknown };
  #durationMs = 0;
  #timeoutMs = 0;
  /** Rejects the running body. */
  #abortBody: ((error: unknown) => void) | undefined;

  constructor(
    readonly suite: string,
    readonly name: string,
    readonly location?: string,
  ) {}

  get hasFailed(): boolean {
    return this.#failure !== undefined;
  }

  /** As in hypium, a `body` with parameters ends when it calls the first, and any other when its result settles. */
  async runBody(body: TestBody, args: unknown[], timeoutMs: number): Promise<void> {
    const { promise, resolve, reject } = Promise.withResolvers<unknown>();
    const timer = timers.setTimeout(() => this.timeOut(), timeoutMs);
    const startTime = performance.now();
    [this.#timeoutMs, this.#abortBody] = [timeoutMs, reject];
    // An interrupt unwinds the whole stack, so the body gets a job without hypium's frames below it.
    const invokeBody = async (): Promise<void> => {
      setTurnTimeout(timeoutMs);
      if (body.length === 0) resolve(await body());
      else await body(() => resolve(undefined), ...args.slice(1));
    };
    Promise.resolve().then(invokeBody).catch(reject);
    try {
      await promise;
    } catch (error) {
      this.fail(error);
      throw error;
    } finally {
      timers.clearTimeout(timer);
      this.#abortBody = undefined;
      this.#durationMs += performance.now() - startTime;
    }
  }

  fail(error: unknown): void {
    this.#failure ??= { error };
    this.#abortBody?.(error);
  }

  /** `interruption` is the exception of code that was still running. */
  timeOut(interruption?: unknown): void {
    const reason = this.#unhandledRejection?.reason;
    const cause = this.#unhandledRejection ? `; before that, a promise was rejected with ${formatMessage(reason)}` : '';
    const error = new Error(`timed out after ${this.#timeoutMs / 1000} s${cause}`);
    const source = interruption ?? reason;
    this.fail(Object.assign(error, { name: '', stack: source instanceof Error ? String(source.stack) : '' }));
  }

  /** A device only logs these, but a failed assertion must not be lost. */
  handleRejection(reason: unknown): void {
    if ((reason as Error | undefined)?.name === 'AssertException' || reason === this.unsupportedError)
      this.fail(reason);
    this.#unhandledRejection = { reason };
    this.addOutput(`Unhandled rejection: ${describeError(reason)}`);
  }

  addOutput(line: string): void {
    if (HYPIUM_LOG_PATTERN.test(line)) return;
    if (this.#output.push(line.slice(0, MAX_LINE_LENGTH)) > MAX_OUTPUT_LINES) this.#output.shift();
  }

  toSkippedResult(reason?: string): TestResult {
    return { ...this.#createResult(), status: 'skipped', message: reason || undefined };
  }

  toResult(): TestResult {
    const unsupported = this.unsupportedError;
    // A package that is not installed is a fault of the set-up, which a device would not cure.
    if (unsupported?.message.includes(MISSING_PACKAGE_CAUSE)) return this.#createFailedResult(unsupported);
    if (!unsupported) return this.toFailedResult() ?? this.#createResult();
    const message = `needs a device: ${unsupported.message.replace(callNow({ errorMessage: 801 }) ?? '', '').trim()}`;
    return { ...this.#createFailedResult(unsupported), status: 'skipped', needsDevice: true, message };
  }

  toFailedResult(): TestResult | undefined {
    return this.#failure && this.#createFailedResult(this.#failure.error);
  }

  #createResult(): TestResult {
    const { suite, name, location } = this;
    return { suite, name, status: 'passed', durationMs: this.#durationMs, location, output: this.#output };
  }

  #createFailedResult(error: unknown): TestResult {
    const stack = (error as Error | undefined)?.stack;
    return {
      ...this.#createResult(),
      status: 'failed',
      message: formatMessage(error).slice(0, MAX_MESSAGE_LENGTH),
      location: findLocation(stack) ?? this.location,
      stack: listAppFrames(stack).join('\n') || undefined,
    };
  }
}
