import * as check from './expect';
import type * as library from './operations';

/** Names the ability that a caller wants to reach. */
export interface Want {
  deviceId?: string;
  bundleName?: string;
  moduleName?: string;
  abilityName?: string;
  action?: string;
  entities?: string[];
  uri?: string;
  type?: string;
  flags?: number;
  parameters?: Record<string, unknown>;
}

/** Copies only the known fields, because others may not be serializable. */
export function readWant(value: unknown): library.Want {
  const source = check.object(value, 'want');
  const readString = (key: keyof Want): string | undefined => check.optional(check.string, source[key], `want.${key}`);
  const want = {
    deviceId: readString('deviceId'),
    bundleName: readString('bundleName'),
    moduleName: readString('moduleName'),
    abilityName: readString('abilityName'),
    action: readString('action'),
    uri: readString('uri'),
    type: readString('type'),
    entities: check.optional(check.stringArray, source.entities, 'want.entities'),
    flags: check.optional(check.uint32, source.flags, 'want.flags'),
    parameters: check.optional(check.object, source.parameters, 'want.parameters'),
  };
  check.optionNames(source, 'want', Object.keys(want));
  return want;
}
