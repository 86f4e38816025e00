// The part of `@kit.IPCKit` that services need.

import { BusinessError, call, callNow } from './bridge';
import * as check from './expect';
import { MessageSequence } from './sequence';

export { MessageSequence };
export { type Parcelable, TypeCode } from './sequence';

export class MessageOption {
  /** Wait for the reply. */
  static readonly TF_SYNC = 0;
  /** Resolve immediately, with an empty reply. */
  static readonly TF_ASYNC = 1;
  #flags: number;

  constructor(flags: number | boolean = MessageOption.TF_SYNC) {
    this.#flags = Number(flags);
  }

  getFlags(): number {
    return this.#flags;
  }

  setFlags(flags: number): void {
    this.#flags = flags;
  }

  isAsync(): boolean {
    return (this.#flags & MessageOption.TF_ASYNC) !== 0;
  }

  setAsync(isAsync: boolean): void {
    this.#flags = Number(isAsync);
  }
}

export interface RequestResult {
  /** 0, or 16000050 if the service declined the request. */
  errCode: number;
  code: number;
  data: MessageSequence;
  reply: MessageSequence;
}

/** The caller of a request. Each connection has one such object, so it can key the connection's data. */
export interface CallingInfo {
  readonly callerPid: number;
  readonly callerUid: number;
  /** Empty for a caller outside any app. */
  readonly callerBundleName: string;
  /** Empty for a caller on this device. For another device, the pid and the uid are those of the local gateway. */
  readonly remoteDeviceId: string;
  readonly isLocalCalling: boolean;
  /** Closes the caller's connection, as `AgentHostProxy.close` does. Its unanswered requests fail. */
  close(reason?: string): void;
}

export type RequestCallback = (error: BusinessError | null, result?: RequestResult) => void;

export abstract class IRemoteObject {
  readonly #descriptor: string;

  constructor(descriptor: string) {
    this.#descriptor = check.string(descriptor, 'descriptor');
  }

  /** Resolves to whether the request was handled. */
  protected abstract deliverRequest(
    code: number,
    data: MessageSequence,
    reply: MessageSequence,
    options: MessageOption,
  ): Promise<boolean>;

  abstract isObjectDead(): boolean;

  getDescriptor(): string {
    return this.#descriptor;
  }

  sendMessageRequest(
    code: number,
    data: MessageSequence,
    reply: MessageSequence,
    options: MessageOption,
  ): Promise<RequestResult>;
  sendMessageRequest(
    code: number,
    data: MessageSequence,
    reply: MessageSequence,
    options: MessageOption,
    callback: RequestCallback,
  ): void;
  sendMessageRequest(
    code: number,
    data: MessageSequence,
    reply: MessageSequence,
    options: MessageOption,
    callback?: RequestCallback,
  ): Promise<RequestResult> | void {
    MessageSequence.getItems(data, 'data');
    MessageSequence.getItems(reply, 'reply');
    check.expect(options instanceof MessageOption, 'options must be a MessageOption');
    const delivered = this.deliverRequest(check.integer(code, 'code'), data, reply, options);
    const result = delivered.then((handled) => ({ errCode: handled ? 0 : 16000050, code, data, reply }));
    if (!callback) return result;
    result.then((value) => callback(null, value), callback);
  }
}

/** The result of a service's `onConnect`. Override `onRemoteMessageRequest`. */
export class RemoteObject extends IRemoteObject {
  /** Return false to decline the request, or a promise to reply later. `callingInfo` is absent for a direct call. */
  onRemoteMessageRequest(
    _code: number,
    _data: MessageSequence,
    _reply: MessageSequence,
    _options: MessageOption,
    _callingInfo?: CallingInfo,
  ): boolean | Promise<boolean> {
    return false;
  }

  isObjectDead(): boolean {
    return false;
  }

  protected async deliverRequest(
    code: number,
    data: MessageSequence,
    reply: MessageSequence,
    options: MessageOption,
  ): Promise<boolean> {
    return Boolean(await this.onRemoteMessageRequest(code, data, reply, options));
  }
}

/** A client's handle to a service's `RemoteObject`. */
export class RemoteProxy extends IRemoteObject {
  readonly #connection: number;

  /** @internal */
  constructor(connection: number, descriptor: string) {
    super(descriptor);
    this.#connection = connection;
  }

  isObjectDead(): boolean {
    return !callNow({ isOpen: this.#connection });
  }

  protected async deliverRequest(
    code: number,
    data: MessageSequence,
    reply: MessageSequence,
    options: MessageOption,
  ): Promise<boolean> {
    const request = { code: check.uint32(code, 'code'), data: MessageSequence.getItems(data, 'data') };
    const operation = { sendRequest: { connection: this.#connection, request, oneWay: options.isAsync() } };
    const response = await call(operation);
    MessageSequence.setItems(reply, response.reply);
    return response.handled;
  }
}
