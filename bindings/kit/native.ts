import type { BindingEvent } from './operations';

/** An error as the library reports it. */
export type Failure = [code: number, detail: string];

export type Sink = (token: number, event: BindingEvent, handle: number, text: string) => void;

/** The interface between the API and its runtime, which the Node addon and the ArkTS engine both implement. */
export interface Native {
  /** Starts an `Operation`, given as JSON. Returns its `ImmediateResult` as JSON, or `null` if it has none. */
  call(operation: string, token: number): string | Failure;
  /** Sends a message without JSON encoding, because this is the hot path. */
  send(proxy: number, isAuth: boolean, text: string): Failure | undefined;
  /** A random UUID. Like `send` it bypasses `call`, as an A2A server needs several for each task. */
  createUuid(): string;
  listen(sink: Sink): void;
  /** Sets whether the event loop must stay alive for pending events. */
  hold(isNeeded: boolean): void;
  /** Binds `listener` to the async context that registers it. */
  bindListener?<T extends (...args: never[]) => void>(listener: T): T;
}
