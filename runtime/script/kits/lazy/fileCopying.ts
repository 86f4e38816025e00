// The functions of `fileIo` that copy and move files and directories.

import { sleep } from '../tasks';
import { requireArgument, requireMode, requireOptions, requirePath, requirePathOrDescriptor } from './fileArguments';
import { listNames, walkFiles } from './fileListing';
import {
  CROSS_DEVICE,
  FILE_EXISTS,
  INVALID_ARGUMENT,
  NO_SUCH_FILE,
  OpenMode,
  createFileError,
  getBaseName,
  getParentPath,
  ignoreErrorCode,
  isExistingPath,
  openFile,
  readBytes,
  removeFileIfExists,
  runFileOperation,
  withFile,
  writeBytes,
} from './fileOperations';
import { Stat } from './fileStat';
import { INVALID_PARAMETER, createError } from './kitErrors';

const DIRECTORY_NOT_EMPTY = 13900032;
const CANCELED = 13900049;
const CHUNK_BYTES = 1 << 20;

enum MoveMode {
  FailOnDirectory,
  SkipFiles,
  ReplaceFiles,
  ReplaceDirectory,
}

interface FilePair {
  srcFile: string;
  destFile: string;
}

const isDirectory = (path: string): boolean =>
  ignoreErrorCode(NO_SUCH_FILE, () => new Stat({ stat: path }).isDirectory()) ?? false;
const isRealDirectory = (path: string): boolean => new Stat({ statLink: path }).isDirectory();
const createDirectory = (path: string): void => runFileOperation({ makeDirectory: { path, recursive: false } });

/** Whether `path` is `ancestor` or is inside it, through whatever links. */
function isWithin(path: string, ancestor: string): boolean {
  const [realPath, realAncestor] = [path, ancestor].map((each) => runFileOperation<string>({ resolve: each }));
  return `${realPath}/`.startsWith(`${realAncestor}/`);
}

/** Yields the size of each chunk. The positions of the descriptors do not move. */
function* copyChunks(sourceFd: number, destinationFd: number): Generator<number> {
  const [source, destination] = [sourceFd, destinationFd].map((fd) => new Stat({ statOpen: fd }));
  if (source!.isSameFile(destination!)) throw createFileError(INVALID_ARGUMENT, 'src and dest are the same file');
  // The first read comes before the truncation, which an unreadable source must not cause.
  let chunk = readBytes(sourceFd, 0, CHUNK_BYTES);
  runFileOperation({ truncate: [destinationFd, 0] });
  for (let offset = 0; chunk.length > 0; chunk = readBytes(sourceFd, offset, CHUNK_BYTES)) {
    offset += writeBytes(destinationFd, chunk, offset);
    yield chunk.length;
  }
}

export function copyFileSync(src: string | number, dest: string | number, mode?: number): void {
  const [source, destination] = [requirePathOrDescriptor(src), requirePathOrDescriptor(dest)];
  requireMode(mode, 0);
  if (typeof source === 'string' && typeof destination === 'string') {
    return void runFileOperation({ copy: [source, destination] });
  }
  withFile(source, OpenMode.READ_ONLY, (sourceFd) =>
    withFile(destination, OpenMode.WRITE_ONLY | OpenMode.CREATE, (fd) => copyChunks(sourceFd, fd).toArray()),
  );
}

/** Copies a link as a link, and replaces a link at `destination` rather than its target. */
function copyEntry(source: string, destination: string): void {
  const isLink = (path: string): boolean => new Stat({ statLink: path }).isSymbolicLink();
  if (isLink(source) || ignoreErrorCode(NO_SUCH_FILE, () => isLink(destination))) removeFileIfExists(destination);
  if (isLink(source)) runFileOperation({ createSymlink: [runFileOperation({ readSymlink: source }), destination] });
  else runFileOperation({ copy: [source, destination] });
}

/** Returns false if the paths are on different file systems. */
function tryRename(source: string, destination: string): boolean {
  return ignoreErrorCode(CROSS_DEVICE, () => runFileOperation({ rename: [source, destination] })) !== undefined;
}

function moveEntry(source: string, destination: string): void {
  if (tryRename(source, destination)) return;
  copyEntry(source, destination);
  runFileOperation({ unlink: source });
}

/** With `mode` 1, it fails if `dest` exists. */
export function moveFileSync(src: string, dest: string, mode?: number): void {
  const [source, destination, keepsExisting] = [requirePath(src), requirePath(dest), requireMode(mode, 1)];
  requireArgument(!isDirectory(source) && !isDirectory(destination), 'src and dest must not be directories');
  if (keepsExisting && isExistingPath(destination)) throw createFileError(FILE_EXISTS, destination);
  moveEntry(source, destination);
}

/** Yields the files under `source` with their paths under `destination`, whose directories it creates. */
function* pairFiles(source: string, destination: string): Generator<FilePair> {
  if (!isExistingPath(destination)) createDirectory(destination);
  for (const name of listNames(source)) {
    const [srcFile, destFile] = [`${source}/${name}`, `${destination}/${name}`];
    const isMergeable = isRealDirectory(srcFile) && (!isExistingPath(destFile) || isRealDirectory(destFile));
    if (isMergeable) yield* pairFiles(srcFile, destFile);
    else yield { srcFile, destFile };
  }
}

/** Transfers all files but the conflicting ones, which it then reports in the `data` of an error. */
function mergeDirectory(source: string, destination: string, replacesFiles: boolean, transfer: typeof copyEntry): void {
  const conflicts: FilePair[] = [];
  for (const { srcFile, destFile } of pairFiles(source, destination)) {
    const isReplaceable = (): boolean => replacesFiles && !isRealDirectory(srcFile) && !isRealDirectory(destFile);
    if (isExistingPath(destFile) && !isReplaceable()) conflicts.push({ srcFile, destFile });
    else transfer(srcFile, destFile);
  }
  if (conflicts[0]) throw Object.assign(createFileError(FILE_EXISTS, conflicts[0].destFile), { data: conflicts });
}

/** Returns the source, and the path that it will have in `dest`. */
function requireDirectoryPair(src: string, dest: string): [string, string] {
  const [source, parent] = [requirePath(src).replace(/(?<=.)\/+$/, ''), requirePath(dest)];
  requireArgument(isDirectory(source) && isDirectory(parent), 'src and dest must be directories');
  requireArgument(!/^\.{0,2}$/.test(getBaseName(source)), 'src must end with a name');
  return [source, `${parent}/${getBaseName(source)}`];
}

/** Whether one of them contains the other. `destination` need not exist. */
function areNested(source: string, destination: string): boolean {
  if (isWithin(getParentPath(destination), source)) return true;
  return isDirectory(destination) && (isWithin(source, destination) || isWithin(destination, source));
}

export function copyDirSync(src: string, dest: string, mode?: number): void {
  const [source, destination] = requireDirectoryPair(src, dest);
  requireArgument(!areNested(source, destination), `${source} and ${destination} are nested`);
  mergeDirectory(source, destination, requireMode(mode, 1) === 1, copyEntry);
}

/** Keeps the directories that still hold a file. */
function removeEmptyDirectories(directory: string): void {
  const children = listNames(directory).map((name) => `${directory}/${name}`);
  children.filter(isRealDirectory).forEach(removeEmptyDirectories);
  ignoreErrorCode(DIRECTORY_NOT_EMPTY, () => runFileOperation({ removeEmptyDirectory: directory }));
}

export function moveDirSync(src: string, dest: string, mode?: number): void {
  const [[source, destination], moveMode] = [
    requireDirectoryPair(src, dest),
    requireMode(mode, MoveMode.ReplaceDirectory),
  ];
  requireArgument(isRealDirectory(source), 'src must not be a symbolic link');
  if (areNested(source, destination))
    throw createFileError(INVALID_ARGUMENT, `${source} and ${destination} are nested`);
  if (isExistingPath(destination)) {
    if (moveMode === MoveMode.FailOnDirectory) runFileOperation({ removeEmptyDirectory: destination });
    if (moveMode === MoveMode.ReplaceDirectory) runFileOperation({ removeTree: destination });
  }
  if (!isExistingPath(destination) && tryRename(source, destination)) return;
  try {
    mergeDirectory(source, destination, moveMode === MoveMode.ReplaceFiles, moveEntry);
  } finally {
    removeEmptyDirectories(source);
  }
}

export class TaskSignal {
  readonly #cancellation = Promise.withResolvers<string>();
  #isCanceled = false;

  /** @internal Throws if `signal` was canceled during the copy of `path`. */
  static requireActive(signal: TaskSignal | undefined, path: string): void {
    if (!signal || !signal.#isCanceled) return;
    signal.#cancellation.resolve(path);
    throw createError(CANCELED, 'Operation canceled', path);
  }

  cancel(): void {
    this.#isCanceled = true;
  }

  onCancel(): Promise<string> {
    return this.#cancellation.promise;
  }
}

interface CopyOptions {
  progressListener?(progress: { processedSize: number; totalSize: number }): void;
  copySignal?: TaskSignal;
}

/** Yields the size of each chunk. */
function* copyFileInChunks({ srcFile, destFile }: FilePair): Generator<number> {
  const fds: number[] = [];
  try {
    fds.push(openFile(srcFile, OpenMode.READ_ONLY));
    fds.push(openFile(destFile, OpenMode.WRITE_ONLY | OpenMode.CREATE));
    yield* copyChunks(fds[0]!, fds[1]!);
  } finally {
    for (const fd of fds) runFileOperation({ close: fd });
  }
}

/** Copies a file, or the content of a directory. Other callbacks run between its chunks. */
export function copy(srcUri: string, destUri: string, options?: CopyOptions): Promise<void> {
  if (typeof srcUri !== 'string' || typeof destUri !== 'string') {
    throw createError(INVALID_PARAMETER, 'The input parameter is invalid', 'srcUri and destUri must be strings');
  }
  return copyWithProgress(
    requirePath(srcUri),
    requirePath(destUri),
    requireOptions(options, ['progressListener', 'copySignal']),
  );
}

async function copyWithProgress(source: string, destination: string, options: CopyOptions): Promise<void> {
  const isTree = new Stat({ stat: source }).isDirectory();
  if (!isExistingPath(destination) && isTree) createDirectory(destination);
  requireArgument(!isTree || !isWithin(destination, source), 'destUri must not be inside srcUri');
  const sizes = (isTree ? [...walkFiles(source)] : ['']).map(
    (subpath) => new Stat({ statLink: source + subpath }).size,
  );
  const progress = { processedSize: 0, totalSize: sizes.reduce((sum, size) => sum + size, 0) };
  for (const pair of isTree ? pairFiles(source, destination) : [{ srcFile: source, destFile: destination }]) {
    TaskSignal.requireActive(options.copySignal, pair.srcFile);
    const stat = new Stat({ statLink: pair.srcFile });
    const isLink = isTree && stat.isSymbolicLink();
    if (isLink) copyEntry(pair.srcFile, pair.destFile);
    for (const size of isLink ? [stat.size] : copyFileInChunks(pair)) {
      progress.processedSize += size;
      options.progressListener?.({ ...progress });
      await sleep(0);
      TaskSignal.requireActive(options.copySignal, pair.srcFile);
    }
  }
}
