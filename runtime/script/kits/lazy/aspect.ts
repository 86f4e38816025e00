// `util.Aspect`: adds code to the methods of a class.

import { requireFunction, requireString, requireType } from './kitErrors';

type Advice = (self: unknown, ...args: unknown[]) => unknown;
type Invoke = (method: Function, advice: Advice, self: unknown, args: unknown[]) => unknown;

const AsyncFunction = (async () => {}).constructor;

function createWeaver(invoke: Invoke) {
  return (targetClass: Function, methodName: string, isStatic: boolean, advice: Advice): void => {
    requireType(targetClass instanceof Object, targetClass, 'Object');
    requireString(methodName);
    requireType(typeof isStatic === 'boolean', isStatic, 'boolean');
    requireFunction(advice);
    const owner = (isStatic ? targetClass : targetClass.prototype) as Record<string, unknown> | undefined;
    const method = owner?.[methodName];
    requireType(owner && typeof method === 'function', methodName, 'a method of targetClass');
    owner[methodName] =
      method instanceof AsyncFunction
        ? async function (this: unknown, ...args: unknown[]) {
            return invoke(method, advice, this, args);
          }
        : function (this: unknown, ...args: unknown[]) {
            return invoke(method, advice, this, args);
          };
  };
}

export const Aspect = {
  addBefore: createWeaver((method, advice, self, args) => (advice(self, ...args), method.apply(self, args))),
  addAfter: createWeaver((method, advice, self, args) => advice(self, method.apply(self, args), ...args)),
  replace: createWeaver((_method, advice, self, args) => advice(self, ...args)),
};
