// The part of ArkUI that is only data: its enums and its stores.

import { createPartialModule, createUnsupportedStub, readConstants } from '../unsupported';
import { globals } from '../system';
import { createStore } from '../keyValueStore';

/** Each enum's members in the order of their numbers on a device, from 0. A dash skips a number. */
const NUMBERED: Record<string, string> = {
  Alignment: 'TopStart Top TopEnd Start Center End BottomStart Bottom BottomEnd',
  Axis: 'Vertical Horizontal',
  BarPosition: 'Start End',
  BarState: 'Off Auto On',
  BorderStyle: 'Solid Dashed Dotted',
  ButtonType: 'Normal Capsule Circle',
  Direction: 'Ltr Rtl Auto',
  EdgeEffect: 'Spring Fade None',
  FlexAlign: '- Start Center End - - SpaceBetween SpaceAround SpaceEvenly',
  FlexDirection: 'Row Column RowReverse ColumnReverse',
  FlexWrap: 'NoWrap Wrap WrapReverse',
  FontStyle: 'Normal Italic',
  GradientDirection: 'Left Top Right Bottom LeftTop LeftBottom RightTop RightBottom None',
  HorizontalAlign: '- Start Center End',
  ImageFit: 'Fill Contain Cover Auto - None ScaleDown',
  ItemAlign: 'Auto Start Center End Stretch Baseline',
  TextAlign: 'Start Center End JUSTIFY',
  TextDecorationType: 'None Underline Overline LineThrough',
  TextOverflow: 'Clip Ellipsis None MARQUEE',
  VerticalAlign: '- Top Center Bottom',
  Visibility: 'Visible Hidden None',
};

/** A member's value is its name as CSS would write it. */
const NAMED: Record<string, string> = {
  Curve:
    'Linear Ease EaseIn EaseOut EaseInOut FastOutSlowIn LinearOutSlowIn FastOutLinearIn ExtremeDeceleration Sharp Rhythm Smooth Friction',
  FontWeight: 'Lighter Normal Regular Medium Bold Bolder',
  PlayMode: 'Normal Reverse Alternate AlternateReverse',
};

const Color = {
  White: '#ffffffff',
  Black: '#ff000000',
  Blue: '#ff0000ff',
  Brown: '#ffa52a2a',
  Gray: '#ff808080',
  Grey: '#ff808080',
  Green: '#ff008000',
  Orange: '#ffffa500',
  Pink: '#ffffc0cb',
  Red: '#ffff0000',
  Yellow: '#ffffff00',
  Transparent: '#00000000',
};

export function createEnum(name: string): object {
  const numbered = NUMBERED[name]
    ?.split(' ')
    .map((member, index) => [member, index])
    .filter(([member]) => member !== '-');
  const members =
    numbered ?? NAMED[name]?.split(' ').map((member) => [member, member.replace(/\B[A-Z]/g, '-$&').toLowerCase()]);
  return createPartialModule(name, members ? Object.fromEntries(members) : Color, 'it is part of ArkUI');
}

/** By name, the members of each global enum whose values are documented, and `{}` for any other global. */
let declaredGlobals: Record<string, object> | undefined;

export function defineGlobals(names: string[]): void {
  declaredGlobals ??= readConstants('globals', 'default') as Record<string, object>;
  for (const name of names) {
    const members = Object.hasOwn(declaredGlobals, name) ? declaredGlobals[name] : undefined;
    if (!members) continue;
    globals[name] = Object.keys(members).length > 0 ? members : createUnsupportedStub(name, 'it is part of ArkUI');
  }
}

let shared: object | undefined;

export class LocalStorage {
  constructor(initial: object = {}) {
    Object.assign(this, createStore(new Map(Object.entries(initial))));
  }

  static getShared(): object {
    return (shared ??= new LocalStorage());
  }
}

const connected = new Map<string, unknown>();
const toKey = (keyOrType: string | { name: string }): string =>
  typeof keyOrType === 'string' ? keyOrType : keyOrType.name;

export const AppStorageV2 = {
  connect(type: { name: string }, keyOrCreate?: string | (() => unknown), create?: () => unknown): unknown {
    const key = toKey(typeof keyOrCreate === 'string' ? keyOrCreate : type);
    const factory = typeof keyOrCreate === 'function' ? keyOrCreate : create;
    if (factory && !connected.has(key)) connected.set(key, factory());
    return connected.get(key);
  },
  remove: (keyOrType: string | { name: string }): void => void connected.delete(toKey(keyOrType)),
  keys: (): string[] => [...connected.keys()],
};
