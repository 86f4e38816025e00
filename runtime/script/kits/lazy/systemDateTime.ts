// The clock of `@ohos.systemDateTime`.

import { invokeWithCallbackOrPromise } from '../callbacks';

const getTime = (inNanoseconds = false): number => Date.now() * (inNanoseconds ? 1e6 : 1);

export const systemDateTime = {
  getTime,
  getCurrentTime: (...args: unknown[]) => invokeWithCallbackOrPromise(args, getTime),
  getDate: (...args: unknown[]) => invokeWithCallbackOrPromise(args, () => new Date()),
};
