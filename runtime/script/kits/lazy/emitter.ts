// `@ohos.events.emitter`: events within the process, delivered in a later turn.

import { cloneValue } from './clone';
import { timers } from '../tasks';

type Event = string | { eventId: number | string };
type Listener = (event: object) => void;

/** For each event, its listeners and whether each was added with `once`. */
const listeners = new Map<number | string, Map<Listener, boolean>>();
const getEventId = (event: Event | number): number | string => (typeof event === 'object' ? event.eventId : event);

function addListener(event: Event, listener: Listener, isOnce: boolean): void {
  listeners.set(
    getEventId(event),
    (listeners.get(getEventId(event)) ?? new Map<Listener, boolean>()).set(listener, isOnce),
  );
}

function deliverEvent(id: number | string, data: unknown): void {
  for (const [listener, isOnce] of Array.from(listeners.get(id) ?? [])) {
    if (!listeners.get(id)?.has(listener)) continue;
    if (isOnce) listeners.get(id)?.delete(listener);
    listener(data === undefined ? {} : { data });
  }
}

export const emitter = {
  EventPriority: { IMMEDIATE: 0, HIGH: 1, LOW: 2, IDLE: 3 },
  on: (event: Event, listener: Listener): void => addListener(event, listener, false),
  once: (event: Event, listener: Listener): void => addListener(event, listener, true),
  off: (id: number | string, listener?: Listener): void =>
    void (listener ? listeners.get(id)?.delete(listener) : listeners.delete(id)),
  /** Options may come before the data. Events keep their order, whatever their priority. */
  emit(event: Event, ...rest: ({ data?: unknown } | undefined)[]): void {
    const [id, data] = [getEventId(event), cloneValue(rest.at(-1)?.data)];
    timers.setTimeout(() => deliverEvent(id, data));
  },
  getListenerCount: (id: number | string): number => listeners.get(id)?.size ?? 0,
};
