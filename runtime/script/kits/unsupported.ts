// Stubs for the APIs that are not implemented. They can be imported, and throw 801 when used.

import { BusinessError } from '../../../bindings/kit/bridge';
import { writeLogLine } from './log';
import { system } from './system';

export const MISSING_PACKAGE_CAUSE = 'it is misspelt, or `ohpm install` has not unpacked it';

/** The properties that the language and module interop look up on any object. */
const IMPLICIT_LOOKUPS = new Set<string | symbol>(['then', 'toJSON', '__esModule', 'default']);

export function throwUnsupported(name: string, reason: string): never {
  const error = new BusinessError(801, `${name} is not available: ${reason}`);
  // Apps often catch this and report a failure of their own, which would hide the cause.
  writeLogLine(true, error.message);
  throw error;
}

/** OpenHarmony's value of the enum or constant `name` of `module`, or the constants of the namespace `name`. */
export function readConstants(module: string, name: string): unknown {
  const json = system.findConstants(module, name);
  return json === undefined ? undefined : JSON.parse(json);
}

interface StubOptions {
  /** Capitalized members throw when read: an app's own constants get compared, which a proxy cannot intercept. */
  isStrict?: boolean;
  /** The members that have values. It is called at most once, when the first member is read. */
  loadConstants?: () => unknown;
}

/**
 * Capitalized members without a known value are enums and classes. Modules read them at load time, into constants
 * that the called function may never use, so they throw only when called, constructed or converted to a primitive.
 */
export function createUnsupportedStub(name: string, reason: string, options: StubOptions = {}): unknown {
  const throwOwnError = (): never => throwUnsupported(name, reason);
  let constants: Record<string, unknown> | undefined;
  return new Proxy(function () {}, {
    apply: throwOwnError,
    construct: throwOwnError,
    get(target, key) {
      if (key === 'prototype') return target.prototype;
      if (key === Symbol.toPrimitive || key === 'toJSON') return throwOwnError;
      if (key === Symbol.hasInstance) return () => false;
      if (typeof key === 'symbol' || IMPLICIT_LOOKUPS.has(key)) return undefined;
      constants ??= (options.loadConstants?.() ?? {}) as Record<string, unknown>;
      const value = Object.hasOwn(constants, key) ? constants[key] : undefined;
      const isNamespace = value instanceof Object && Object.values(value).some((member) => member instanceof Object);
      if (value !== undefined && !isNamespace) return value;
      return isNamespace || (!options.isStrict && /^[A-Z]/.test(key))
        ? createUnsupportedStub(`${name}.${key}`, reason, { loadConstants: () => value })
        : throwUnsupported(`${name}.${key}`, reason);
    },
  });
}

/**
 * Makes each of `methods` that `type` lacks throw 801; a static one starts with a dot. `build.rs` adds a call for each
 * class of the kits. It can run before this module's constants are initialized.
 */
export function addMissingMethods(type: { prototype?: object }, typeName: string, methods: string): void {
  const label = typeName === 'LiveContext' ? 'context' : typeName;
  for (const method of methods.split(' ')) {
    const [owner, name] = method[0] === '.' ? [type, method.slice(1)] : [type.prototype, method];
    if (!owner || name in owner) continue;
    const value = (): never => throwUnsupported(`${label}.${name}`, 'abilitykit lacks it on Linux');
    Object.defineProperty(owner, name, { value, writable: true, configurable: true });
  }
}

/** A class that apps instantiate at load time for their ArkUI components; its instances throw when used. */
export function createUnsupportedClass(name: string, reason: string): unknown {
  return new Proxy(createUnsupportedStub(name, reason) as object, {
    construct: () => createUnsupportedStub(name, reason) as object,
  });
}

/** Makes each missing property of `members` throw 801 with its name. */
export function rejectUnknownMembers<T extends object>(
  name: string,
  members: T,
  reason: string,
  options?: StubOptions,
): T {
  const fallback = createUnsupportedStub(name, reason, options) as Record<string | symbol, unknown>;
  const inherited = new Proxy(
    {},
    {
      get: (base, key) =>
        key in base || IMPLICIT_LOOKUPS.has(key) || typeof key === 'symbol' ? Reflect.get(base, key) : fallback[key],
    },
  );
  return Object.setPrototypeOf(members, inherited) as T;
}

/** A module that has only some of OpenHarmony's members. */
export function createPartialModule<T extends object>(
  name: string,
  members: T,
  reason: string,
  options?: StubOptions,
): T {
  return rejectUnknownMembers(name, { ...members }, reason, options);
}
