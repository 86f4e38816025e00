// The methods that `AppStorage` and `LocalStorage` have in common.

/** A `Map`, or an object that also persists its values. */
type Entries = Pick<Map<string, unknown>, 'get' | 'has' | 'delete' | 'keys' | 'size' | 'clear'> & {
  set(key: string, value: unknown): unknown;
};

export function createStore(entries: Entries) {
  const link = (key: string): object | undefined => {
    if (!entries.has(key)) return undefined;
    return {
      get: (): unknown => entries.get(key),
      set: (value: unknown): void => void entries.set(key, value),
      info: (): string => key,
    };
  };
  const setAndLink = (key: string, defaultValue: unknown): object | undefined => {
    if (!entries.has(key)) entries.set(key, defaultValue);
    return link(key);
  };
  /** A one-way binding: a value that is set on it does not reach the store. */
  const prop = (key: string): object | undefined =>
    createStore(new Map(entries.has(key) ? [[key, entries.get(key)]] : [])).link(key);
  return {
    get: (key: string): unknown => entries.get(key),
    has: (key: string): boolean => entries.has(key),
    delete: (key: string): boolean => entries.delete(key),
    keys: (): Iterator<string> => entries.keys(),
    size: (): number => entries.size,
    clear: (): boolean => (entries.clear(), true),
    set: (key: string, value: unknown): boolean => entries.has(key) && (entries.set(key, value), true),
    setOrCreate: (key: string, value: unknown): boolean => (entries.set(key, value), true),
    link,
    setAndLink,
    prop,
    setAndProp: (key: string, defaultValue: unknown): object | undefined => setAndLink(key, defaultValue) && prop(key),
    ref: link,
    setAndRef: setAndLink,
  };
}
