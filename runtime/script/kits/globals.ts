// The globals of every script.

import { getContext } from '../../../bindings/kit/context';
import { createUnsupportedClass } from './unsupported';
import './contexts';
import './intl';
import { defineLazyGlobal, loadLazyKit } from './lazyKits';
import { console } from './log';
import { registry } from './modules';
import { AppStorage, PersistentStorage } from './storage';
import { globals, system } from './system';
import { timers } from './tasks';

type Decorator = (target: object, key?: string, detail?: unknown) => unknown;

/** The helpers that oxc's output calls for TypeScript's decorators. */
const babelHelpers = {
  decorate(decorators: Decorator[], target: object, key?: string, descriptor?: PropertyDescriptor | null): unknown {
    if (key === undefined)
      return decorators.reduceRight((type, decorator) => (decorator(type) as object) ?? type, target);
    const original = descriptor === null ? Object.getOwnPropertyDescriptor(target, key) : descriptor;
    const result = decorators.reduceRight(
      (last, decorator) => (decorator(target, key, last) as PropertyDescriptor) ?? last,
      original,
    );
    return result && Object.defineProperty(target, key, result);
  },
  decorateParam:
    (index: number, decorator: Decorator): Decorator =>
    (target, key) =>
      void decorator(target, key, index),
};

/** These mark state for ArkUI components to observe, and there are none. */
const ignoreDecoration = (): void => {};
const plainDecorators = ['Observed', 'ObservedV2', 'Trace', 'Track', 'Computed', 'Builder'].map((name) => [
  name,
  ignoreDecoration,
]);
const decoratorFactories = ['Monitor', 'Type'].map((name) => [name, () => ignoreDecoration]);

// Files of constants use these beside the values that a skill needs.
const ENUMS = `Alignment Axis BarPosition BarState BorderStyle ButtonType Color Curve Direction EdgeEffect FlexAlign FlexDirection FlexWrap
  FontStyle FontWeight GradientDirection HorizontalAlign ImageFit ItemAlign PlayMode TextAlign TextDecorationType TextOverflow VerticalAlign
  Visibility`;
const CONTROLLERS = 'NavPathStack Scroller TabsController SwiperController CustomDialogController';
for (const name of ENUMS.split(/\s+/)) defineLazyGlobal(name, () => loadLazyKit('arkui').createEnum(name));
for (const name of CONTROLLERS.split(' '))
  defineLazyGlobal(name, () => createUnsupportedClass(name, 'it is part of ArkUI'));
for (const name of ['$r', '$rawfile'] as const) defineLazyGlobal(name, () => loadLazyKit('resources')[name]);
for (const name of ['TextEncoder', 'TextDecoder'] as const)
  defineLazyGlobal(name, () => loadLazyKit('textCodec').webCodecs[name]);
defineLazyGlobal('Sendable', () => loadLazyKit('clone').markSendable);
defineLazyGlobal('LocalStorage', () => loadLazyKit('arkui').LocalStorage);

const isUtc = [0, Date.UTC(2000, 6), Date.now()].every((time) => new Date(time).getTimezoneOffset() === 0);
if (!isUtc) loadLazyKit('localTime');

Object.assign(globals, timers, Object.fromEntries([...plainDecorators, ...decoratorFactories]), {
  console,
  getContext,
  AppStorage,
  PersistentStorage,
  canIUse: (capability: string): boolean => loadLazyKit('device').canIUse(capability),
});
Object.defineProperties(globals, { $kits: { value: registry }, babelHelpers: { value: babelHelpers } });

interface CallSite {
  getFileName(): string | null;
  getFunctionName(): string | null;
  getLineNumber(): number;
  getColumnNumber(): number;
}

/** Stacks show the app's own files, at their source positions. */
function prepareStackTrace(_error: unknown, sites: CallSite[]): string {
  const formatFrame = (site: CallSite): string => {
    const location = system.formatSourceLocation(
      site.getFileName() ?? '',
      site.getLineNumber(),
      site.getColumnNumber(),
    );
    return `    at ${site.getFunctionName() || '<anonymous>'} (${location})`;
  };
  return sites
    .filter((site) => site.getFileName()?.startsWith('/'))
    .map(formatFrame)
    .join('\n');
}
Object.assign(Error, { prepareStackTrace, stackTraceLimit: 20 });
