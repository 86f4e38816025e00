// `fileIo.createWatcher`, on inotify, whose masks and cookies are also OpenHarmony's.

import { system } from '../system';
import { addTask, cancelTask } from '../tasks';
import { requireArgument, requireNoMoreArguments, requireNonNegative, requirePath } from './fileArguments';
import { TRY_AGAIN, createFileError, runFileOperation } from './fileOperations';

const IN_ALL_EVENTS = 0xfff;
/** The kernel has removed the watch, because its file is gone. */
const IN_IGNORED = 0x8000;

type Listener = (event: { fileName: string; event: number; cookie: number }) => void;
type NativeEvent = [mask: number, cookie: number, name: string | null];

const activeWatchers = new Set<Watcher>();

export class Watcher {
  readonly #path: string;
  readonly #mask: number;
  readonly #listener: Listener;
  #fd: number | undefined;
  #task = 0;

  constructor(path: string, events: number, listener: Listener) {
    [this.#path, this.#mask, this.#listener] = [requirePath(path), requireNonNegative(events, 'events'), listener];
    requireArgument(events > 0 && events <= IN_ALL_EVENTS, `events must be from 1 to ${IN_ALL_EVENTS}`);
    requireArgument(typeof listener === 'function', 'listener must be a function');
    const isDuplicate = (other: Watcher): boolean =>
      other.#path === this.#path && other.#mask === events && other.#listener === listener;
    requireArgument(!activeWatchers.values().some(isDuplicate), 'listener already watches these events of the path');
  }

  start(...rest: never[]): void {
    requireNoMoreArguments(rest);
    if (this.#fd !== undefined) return;
    activeWatchers.add(this);
    try {
      this.#waitForEvents((this.#fd = runFileOperation<number>({ watch: [this.#path, this.#mask] })));
    } catch (error) {
      this.stop();
      throw error;
    }
  }

  stop(...rest: never[]): void {
    requireNoMoreArguments(rest);
    requireArgument(activeWatchers.delete(this), 'the watcher is not started');
    this.#closeInstance();
  }

  #closeInstance(): void {
    if (this.#fd === undefined) return;
    cancelTask(this.#task);
    runFileOperation({ unwatch: this.#fd });
    runFileOperation({ close: this.#fd });
    this.#fd = undefined;
  }

  #waitForEvents(fd: number): void {
    this.#task = addTask(() => this.#deliverEvents(fd));
    if (system.waitForFileEvents(this.#task, fd)) return;
    this.#closeInstance();
    throw createFileError(TRY_AGAIN, 'cannot start a thread for the watcher');
  }

  #deliverEvents(fd: number): void {
    const events = runFileOperation<NativeEvent[]>({ readEvents: fd });
    if (events.some(([mask]) => mask & IN_IGNORED)) this.#closeInstance();
    else this.#waitForEvents(fd);
    for (const [mask, cookie, name] of events) {
      const [event, fileName] = [mask & IN_ALL_EVENTS, name ? `${this.#path}/${name}` : this.#path];
      if (event && activeWatchers.has(this)) this.#listener({ fileName, event, cookie });
    }
  }
}
