// The kits under `lazy/`, which cost a host nothing until a script uses one.

import { globals, system } from './system';

interface Kits {
  api: typeof import('./lazy/api');
  arkui: typeof import('./lazy/arkui');
  asset: typeof import('./lazy/asset');
  buffer: typeof import('./lazy/buffer');
  clone: typeof import('./lazy/clone');
  collation: typeof import('./lazy/collation');
  containers: typeof import('./lazy/containers');
  cryptoFramework: typeof import('./lazy/cryptoFramework');
  dateFormat: typeof import('./lazy/dateFormat');
  device: typeof import('./lazy/device');
  emitter: typeof import('./lazy/emitter');
  fileHash: typeof import('./lazy/fileHash');
  fileIo: typeof import('./lazy/fileIo');
  fileOperations: typeof import('./lazy/fileOperations');
  fileUri: typeof import('./lazy/fileUri');
  http: typeof import('./lazy/http');
  json: typeof import('./lazy/json');
  localTime: typeof import('./lazy/localTime');
  noOps: typeof import('./lazy/noOps');
  numberFormat: typeof import('./lazy/numberFormat');
  preferences: typeof import('./lazy/preferences');
  process: typeof import('./lazy/process');
  relationalStore: typeof import('./lazy/relationalStore');
  resources: typeof import('./lazy/resources');
  systemDateTime: typeof import('./lazy/systemDateTime');
  taskpool: typeof import('./lazy/taskpool');
  testKit: typeof import('./lazy/testKit');
  testRunner: typeof import('./lazy/testRunner');
  textCodec: typeof import('./lazy/textCodec');
  url: typeof import('./lazy/url');
  util: typeof import('./lazy/util');
}

const loaded: Partial<Kits> = {};

export function loadLazyKit<Name extends keyof Kits>(name: Name): Kits[Name] {
  return (loaded[name] ??= system.loadLazyModule(name) as Kits[Name]);
}

/** A script can still assign a global of the same name. */
export function defineLazyGlobal(name: string, createValue: () => unknown): void {
  const defineValue = (value: unknown): unknown =>
    Object.defineProperty(globals, name, { value, writable: true })[name];
  Object.defineProperty(globals, name, { configurable: true, get: () => defineValue(createValue()), set: defineValue });
}
