// The members that a context has only in the engine.

import { LiveContext } from '../../../bindings/kit/context';
import type { Context } from '../../../bindings/kit/context';
import { loadLazyKit } from './lazyKits';

let lastObserverId = 0;

Object.defineProperty(LiveContext.prototype, 'resourceManager', {
  get(this: Context): object {
    return loadLazyKit('resources').getResourceManager(this);
  },
});

Object.assign(LiveContext.prototype, {
  // Fonts, the foreground and the system's settings never change here, so their observers are never called.
  on: (): number => ++lastObserverId,
  off(_type: string, _observer?: unknown, callback?: (error: null) => void): Promise<void> {
    return Promise.resolve().then(() => callback?.(null));
  },
  reportDrawnCompleted: (callback?: (error: null) => void): void => void Promise.resolve(null).then(callback),
  setRestoreEnabled(): void {},
  setFont(): void {},
  setFontSizeScale(): void {},
  setSupportedProcessCache(): void {},
});
