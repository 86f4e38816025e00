// The structured clone that a device applies to a value passed between threads.

const sendableClasses = new WeakSet<object>();

/** The `@Sendable` decorator. */
export function markSendable(type: object): void {
  sendableClasses.add(type);
}

/** Whether `value` is an ordinary instance of one of the app's own classes, and that class is not `@Sendable`. */
function isCopiedInstance(value: object): boolean {
  const type = value.constructor as Function & { fileName?: string };
  const isOrdinary = Object.prototype.toString.call(value) === '[object Object]';
  return isOrdinary && Boolean(type?.fileName?.startsWith('/')) && !sendableClasses.has(type);
}

/** Copies plain data. Instances of classes stay shared, unless `copiesInstances` is set. */
export function cloneValue<T>(value: T, copiesInstances = false, copies = new Map<unknown, unknown>()): T {
  if (!(value instanceof Object)) return value;
  if (copies.has(value)) return copies.get(value) as T;
  const recordCopy = <Copy>(copy: Copy): Copy => (copies.set(value, copy), copy);
  const cloneChild = (child: unknown): unknown => cloneValue(child, copiesInstances, copies);
  if (copiesInstances && isCopiedInstance(value)) {
    const instance = recordCopy(Object.create(Object.getPrototypeOf(value)));
    for (const [key, child] of Object.entries(value)) instance[key] = cloneChild(child);
    return instance;
  }
  switch (Object.getPrototypeOf(value)) {
    case Object.prototype:
    case Array.prototype: {
      const properties = recordCopy(Array.isArray(value) ? [...value] : { ...value }) as Record<string, unknown>;
      for (const key of Object.keys(properties)) properties[key] = cloneChild(properties[key]);
      return properties as T;
    }
    case Map.prototype:
      return [...(value as unknown as Map<unknown, unknown>)].reduce(
        (map, [key, child]) => map.set(cloneChild(key), cloneChild(child)),
        recordCopy(new Map()),
      ) as T;
    case Set.prototype:
      return [...(value as unknown as Set<unknown>)].reduce(
        (set: Set<unknown>, child) => set.add(cloneChild(child)),
        recordCopy(new Set()),
      ) as T;
    case Date.prototype:
      return recordCopy(new Date(Number(value))) as T;
    default: {
      const isBytes =
        value instanceof ArrayBuffer ||
        (ArrayBuffer.isView(value) && 'slice' in value && value.buffer instanceof ArrayBuffer);
      return isBytes ? (recordCopy((value as unknown as Uint8Array).slice(0)) as T) : value;
    }
  }
}
