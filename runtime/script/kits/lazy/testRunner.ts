// The agent that `abilitykit test` connects to. It runs one directory of tests with the project's own hypium.
//
// hypium orders the tests and hooks, and supplies the assertions. The runner wraps each declaration, to add
// filters, source locations, and timeouts that also end a busy loop.

import type { AgentHostProxy } from '../../../../bindings/kit/agentTypes';
import { observeErrors } from '../../../../bindings/kit/bridge';
import type { Context } from '../../../../bindings/kit/context';
import { describeError } from '../../../../bindings/kit/host';
import { setTurnTimeout } from '../asyncContext';
import { redirectLog } from '../log';
import { globals, system } from '../system';
import { timers } from '../tasks';
import { setUncaughtErrorHandler } from '../uncaughtErrors';
import { type TestBody, TestCase, type TestResult, findLocation } from './testCase';
import { abilityDelegatorRegistry, startTestSession } from './testKit';

const HYPIUM = '@ohos/hypium';
const MISSING_HYPIUM_MESSAGE =
  `${HYPIUM} is not installed in the project; run \`ohpm install\` there, or without ohpm ` +
  `\`npm install --no-save --prefix . ${HYPIUM}\``;
/** The runner enforces the timeouts, so hypium's own must never expire. */
const MAX_TIMER_DELAY_MS = 2 ** 31 - 1;
const TEST_HOOKS = 'beforeEach afterEach beforeEachIt afterEachIt beforeItSpecified afterItSpecified'.split(' ');

interface RunRequest {
  entries: string[];
  abilityEntry: string | null;
  filters: string[];
  timeoutMs: number;
  loadTimeoutMs: number;
}

type RunnerEvent =
  | ({ type: 'start'; timeoutMs: number; remainingCount: number } & Pick<TestCase, 'suite' | 'name' | 'location'>)
  | ({ type: 'result' } & TestResult)
  | { type: 'end' };

interface HypiumSpec {
  error?: unknown;
  fail?: unknown;
  isSkip?: boolean;
  skipReason?: string;
}

interface HypiumSuite {
  specs: HypiumSpec[];
  childSuites: HypiumSuite[];
}

interface HypiumCore {
  getDefaultService(name: 'suite'): { rootSuite: HypiumSuite; getCurrentRunningSuite(): HypiumSuite };
  getDefaultService(name: 'spec'): { getCurrentRunningSpec(): HypiumSpec };
  subscribeEvent(name: 'spec', monitor: { specStart(): void; specDone(): Promise<void> }): void;
}

interface HypiumModule {
  Hypium: { hypiumTest(delegator: object, delegatorArguments: object, declareTests: () => void): void };
  Core: { getInstance(): HypiumCore };
}

/** Unhandled rejections are reported when a turn ends, so a step waits for that before it has a result. */
const waitForNextTurn = (): Promise<void> => new Promise((resolve) => timers.setTimeout(resolve, 0));

function findCallerLocation(): string | undefined {
  const settings = Error as unknown as { stackTraceLimit: number };
  const { stackTraceLimit } = settings;
  // Mapping a frame to its source is slow, and the caller is only a few frames up.
  settings.stackTraceLimit = 10;
  const { stack } = new Error();
  settings.stackTraceLimit = stackTraceLimit;
  return findLocation(stack);
}

/** hypium would run the hooks of a suite whose tests are all filtered out. */
function removeEmptySuites(suite: HypiumSuite): boolean {
  suite.childSuites = suite.childSuites.filter(removeEmptySuites);
  return suite.specs.length + suite.childSuites.length > 0;
}

class TestRun {
  readonly #loading = new TestCase('', '(loading)');
  /** The step that errors and output belong to. */
  #current = this.#loading;
  readonly #testsBySpec = new Map<HypiumSpec, TestCase>();
  #remainingCount = 0;
  readonly #suiteNames: string[] = [];
  /** Set inside `xdescribe`. */
  #skipReason: string | undefined;
  /** By suite name, what its `beforeAll` hooks found unsupported. */
  readonly #setupErrors = new Map<string, TestCase['unsupportedError']>();

  constructor(
    readonly request: RunRequest,
    readonly context: Context,
    readonly sendEvent: (event: RunnerEvent) => void,
  ) {}

  async start(): Promise<void> {
    redirectLog((line) => this.#current.addOutput(line));
    observeErrors((error) => void (error.code === 801 && (this.#current.unsupportedError ??= error)));
    setUncaughtErrorHandler({
      handleException: (error, wasInterrupted) =>
        wasInterrupted ? this.#current.timeOut(error) : this.#current.fail(error),
      handleRejection: (reason) => this.#current.handleRejection(reason),
    });
    await this.#loading.runBody(() => this.#loadTests(), [], this.request.loadTimeoutMs).catch(() => this.#finish(''));
  }

  async #loadTests(): Promise<void> {
    const { entries, abilityEntry, timeoutMs } = this.request;
    const toPath = (entry: string): string => `${this.context.bundleCodeDir}/${entry}`;
    const hypiumPath = system.resolveImport(toPath(entries[0] ?? ''), HYPIUM);
    if (!hypiumPath) throw MISSING_HYPIUM_MESSAGE;
    const session = { ability: { context: this.context }, timeoutMs, finish: this.#finish };
    startTestSession(session);
    const { Hypium, Core } = (await import(hypiumPath)) as HypiumModule;
    const runHypium = Hypium.hypiumTest.bind(Hypium);
    // A project's TestAbility calls it too.
    Hypium.hypiumTest = () => {};

    const declarations: (() => void)[] = [];
    for (const entry of entries) {
      const { default: declareTests } = (await import(toPath(entry))) as { default?: () => void };
      if (typeof declareTests !== 'function') throw `${entry} must export a function that calls describe, by default`;
      declarations.push(declareTests);
    }
    if (abilityEntry) await this.#startAbility(toPath(abilityEntry), session);

    const delegatorArguments = abilityDelegatorRegistry.getArguments();
    delegatorArguments.parameters['-s timeout'] = String(MAX_TIMER_DELAY_MS);
    runHypium(abilityDelegatorRegistry.getAbilityDelegator(), delegatorArguments, () => {
      const core = Core.getInstance();
      this.#wrapDeclarations(core);
      this.#subscribeToSpecs(core);
      for (const declareTests of declarations) declareTests();
      removeEmptySuites(core.getDefaultService('suite').rootSuite);
    });
  }

  /** Its `onCreate` often shares the context with the tests before it does what needs a device. */
  async #startAbility(file: string, session: { ability: object }): Promise<void> {
    try {
      const { default: Ability } = (await import(file)) as { default: new () => { onCreate?: TestBody } };
      const ability = (session.ability = Object.assign(new Ability(), { context: this.context, launchWant: {} }));
      await ability.onCreate?.({ parameters: {} }, { launchReason: 1, lastExitReason: 0 });
    } catch (error) {
      system.printLine(true, `the test ability failed: ${describeError(error)}`);
    }
  }

  /** hypium calls it after the last test, or a test does to end the run. */
  readonly #finish = (message: string): void => {
    const loadFailure = this.#loading.toFailedResult();
    if (loadFailure) this.#sendResult(loadFailure);
    else if (this.#remainingCount > 0) {
      const step = new TestCase('', '(finishTest)');
      step.fail(`the run ended with ${this.#remainingCount} tests left: ${message}`);
      this.#sendResult(step.toResult());
    }
    this.sendEvent({ type: 'end' });
  };

  #sendResult(result: TestResult): void {
    this.sendEvent({ type: 'result', ...result });
  }

  #subscribeToSpecs(core: HypiumCore): void {
    const getSpec = (): HypiumSpec => core.getDefaultService('spec').getCurrentRunningSpec();
    core.subscribeEvent('spec', {
      specStart: () => {
        // A stress test runs one spec several times.
        const { suite, name, location } = this.#testsBySpec.get(getSpec()) ?? this.#current;
        this.#current = new TestCase(suite, name, location);
        this.#remainingCount--;
      },
      specDone: async () => {
        const [spec, test] = [getSpec(), this.#current];
        await waitForNextTurn();
        if (spec.error ?? spec.fail) test.fail(spec.error ?? spec.fail);
        for (const [suite, error] of test.hasFailed ? this.#setupErrors : []) {
          if (`${test.suite}.`.startsWith(`${suite}.`)) test.unsupportedError ??= error;
        }
        this.#sendResult(spec.isSkip ? test.toSkippedResult(spec.skipReason) : test.toResult());
      },
    });
  }

  /** hypium's exports, and the globals of the same names, call these methods of `core`. */
  #wrapDeclarations(core: HypiumCore): void {
    const methods = core as unknown as Record<string, TestBody | undefined>;
    const wrapMethod = (name: string, wrapper: (original: TestBody, ...args: never[]) => void): void => {
      const original = methods[name];
      if (original) globals[name] = methods[name] = (...args) => wrapper(original, ...(args as never[]));
    };
    wrapMethod('describe', (describe, name: string, ...rest: unknown[]) => {
      const body = rest.pop() as TestBody;
      describe(name, ...rest, () => this.#declareSuite(name, body));
    });
    wrapMethod('xdescribe', (_, name: string, body: TestBody, reason?: string) => {
      const outerReason = this.#skipReason;
      this.#skipReason = reason ?? '';
      this.#declareSuite(name, body);
      this.#skipReason = outerReason;
    });
    wrapMethod(
      'it',
      (it, name: string, attributes: number, body: TestBody, options?: number | { timeout?: number }) => {
        const test = this.#selectTest(name, this.#skipReason);
        if (!test) return;
        const { specs } = core.getDefaultService('suite').getCurrentRunningSuite();
        const previousCount = specs.length;
        const timeoutMs = (typeof options === 'object' ? options?.timeout : options) ?? 0;
        it(
          name,
          attributes,
          this.#wrapBody(body, (args) => this.#runBody(body, args, timeoutMs)),
        );
        for (const spec of specs.slice(previousCount)) this.#testsBySpec.set(spec, test);
        this.#remainingCount += specs.length - previousCount;
      },
    );
    wrapMethod('xit', (_, name: string, _attributes: number, _body: TestBody, reason?: string) => {
      this.#selectTest(name, reason ?? '');
    });
    for (const hook of ['beforeAll', 'afterAll', ...TEST_HOOKS]) {
      wrapMethod(hook, (addHook, ...rest: unknown[]) => {
        if (this.#skipReason !== undefined) return;
        const body = rest.pop() as TestBody;
        const step = TEST_HOOKS.includes(hook) ? undefined : this.#createStep(`(${hook})`);
        const runHook = (args: unknown[]) => (step ? this.#runSuiteHook(step, body, args) : this.#runBody(body, args));
        addHook(...rest, this.#wrapBody(body, runHook));
      });
    }
  }

  #createStep(name: string): TestCase {
    return new TestCase(this.#suiteNames.join('.'), name, findCallerLocation());
  }

  /** A `body` that throws is reported, and the other suites still run. */
  #declareSuite(name: string, body: TestBody): unknown {
    this.#suiteNames.push(name);
    const outer = this.#current;
    const step = (this.#current = this.#createStep('(describe)'));
    try {
      return body();
    } catch (error) {
      step.fail(error);
      return this.#sendResult(step.toResult());
    } finally {
      this.#current = outer;
      this.#suiteNames.pop();
    }
  }

  /** Returns the test, unless it is filtered out or there is a `skipReason`. */
  #selectTest(name: string, skipReason: string | undefined): TestCase | undefined {
    const { filters } = this.request;
    const fullName = `${this.#suiteNames.join('.')}#${name}`;
    if (filters.length > 0 && !filters.some((filter) => fullName.includes(filter))) return undefined;
    const test = this.#createStep(String(name));
    if (skipReason === undefined) return test;
    this.#sendResult(test.toSkippedResult(skipReason));
    return undefined;
  }

  /** hypium reads the number of parameters, and passes `done` as the first argument if there are any. */
  #wrapBody(body: TestBody, runBody: (args: unknown[]) => Promise<void>): TestBody {
    const wrapper = (...args: unknown[]): Promise<unknown> => runBody(args).then(args[0] as TestBody | undefined);
    return Object.defineProperty(wrapper, 'length', { value: body.length });
  }

  #runBody(body: TestBody, args: unknown[], ownTimeoutMs = 0): Promise<void> {
    const timeoutMs = Math.min(Math.ceil(ownTimeoutMs > 0 ? ownTimeoutMs : this.request.timeoutMs), MAX_TIMER_DELAY_MS);
    const { suite, name, location } = this.#current;
    this.sendEvent({ type: 'start', suite, name, location, timeoutMs, remainingCount: this.#remainingCount });
    // hypium's own code must not be interrupted at the deadline of a body.
    return this.#current.runBody(body, args, timeoutMs).finally(() => setTurnTimeout(this.request.loadTimeoutMs));
  }

  /** hypium fails each test of the suite if `beforeAll` throws, but reports nothing if `afterAll` does. */
  async #runSuiteHook(step: TestCase, body: TestBody, args: unknown[]): Promise<void> {
    this.#current = step;
    const failure = await this.#runBody(body, args).then(
      () => undefined,
      (error: unknown) => ({ error }),
    );
    await waitForNextTurn();
    const failsTests = failure && step.name === '(beforeAll)';
    if (step.unsupportedError) this.#setupErrors.set(step.suite, step.unsupportedError);
    if (failsTests) throw failure.error instanceof Error ? failure.error : new Error(describeError(failure.error));
    if (step.hasFailed) this.#sendResult(step.toResult());
  }
}

export class TestRunner {
  declare context: Context;

  /** Tests expect the context of a UIAbility. */
  onCreate(): void {
    for (const context of [this.context, this.context.getApplicationContext()]) {
      const fields = context as unknown as Record<string, unknown>;
      fields['abilityInfo'] = fields['extensionAbilityInfo'];
      for (const name of ['extensionAbilityInfo', 'agentCard']) delete fields[name];
    }
  }

  onData(proxy: AgentHostProxy, request: string): void {
    // Tests may mock `JSON.stringify`.
    const { stringify } = JSON;
    const toWellFormed = (_key: string, value: unknown): unknown =>
      typeof value === 'string' ? value.toWellFormed() : value;
    const sendEvent = (event: RunnerEvent): void => proxy.sendData(stringify(event, toWellFormed));
    void new TestRun(JSON.parse(request) as RunRequest, this.context, sendEvent).start();
  }
}
