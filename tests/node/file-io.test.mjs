// `fileIo`, inside the app's sandbox.
import { createHash } from 'node:crypto';
import { it } from 'node:test';

import { assertCases } from './support/kit-cases.mjs';

const IMPORTS = "import { fileIo as fs, fileUri, hash } from '@kit.CoreFileKit';";
const SETUP = `const root = info.context.filesDir, { CREATE, READ_WRITE, TRUNC } = fs.OpenMode;
  const toPath = (name) => root + '/' + name, read = (name) => fs.readTextSync(toPath(name));
  const write = (name, data) => {
    const directory = toPath(name).replace(/\\/[^/]*$/, '');
    if (!fs.accessSync(directory)) fs.mkdirSync(directory, true);
    const file = fs.openSync(toPath(name), CREATE | READ_WRITE | TRUNC);
    fs.writeSync(file.fd, data);
    return file;
  };
  const readTree = (name) => fs.listFileSync(toPath(name), { recursion: true }).map((file) => file + '=' + read(name + file)).join(' ');
  const waitForEvent = (stream, event) => new Promise((resolve) => stream.on(event, resolve));`;
const assertFileCases = (cases) => assertCases(IMPORTS, cases, SETUP);

it('throws an invalid argument at once, and rejects a failed operation with the path as the cause', () =>
  assertFileCases({
    "getFailure(() => fs.statSync(toPath('none')))": '13900002: No such file or directory',
    "fs.stat(toPath('none')).catch((error) => error.cause === toPath('none'))": true,
    "fs.readText(toPath('none'), { offset: 0 }).catch((error) => error.code)": 13900002,
    "const { fd } = write('a', 'abc'); return [() => fs.open(1), () => fs.read(fd, new ArrayBuffer(1), { length: 2 }), () => fs.write(fd, 'x', { offset: -1 }), () => fs.write(fd, 'x', { encoding: 'gbk' }), () => fs.readText(toPath('a'), { offset: 4 })].map(getFailure)":
      Array(5).fill('13900020: Invalid argument'),
    "read('a')": 'abc',
    "JSON.parse(JSON.stringify(fs.statSync(toPath('a')))).size": 3,
  }));

it('seeks, duplicates and locks descriptors, and sets metadata', () =>
  assertFileCases({
    "const file = write('a', 'abcdef'), copy = fs.dup(file.fd); fs.lseek(file.fd, -2, fs.WhenceType.SEEK_END); return [fs.lseek(copy.fd, 0, fs.WhenceType.SEEK_CUR), copy.name]":
      [4, 'a'],
    [`const [first, second, events] = [write('b', ''), write('b', ''), []];
      first.tryLock(true);
      events.push(await getCode(() => second.tryLock()));
      const locked = second.lock().then(() => events.push('locked'));
      await sleep(20); events.push('unlocking'); first.unlock(); await locked;
      return events`]: ['13900010', 'unlocking', 'locked'],
    "fs.utimes(toPath('a'), 1_700_000_000_250); return String(fs.statSync(toPath('a')).mtimeNs)": '1700000000250000000',
    "await fs.symlink(toPath('a'), toPath('link')); return [fs.lstatSync(toPath('link')).isSymbolicLink(), read('link')]":
      [true, 'abcdef'],
    "new Set([1, 2].map(() => fs.mkdtempSync(toPath('tmpXXXXXX'))).filter((path) => fs.statSync(path).isDirectory())).size": 2,
    "write('lines', 'a\\r\\n\\nb'); return [...fs.readLinesSync(toPath('lines'))]": ['a\r\n', '\n', 'b'],
  }));

it('reads and writes through streams and random access files', () =>
  assertFileCases({
    "for (const mode of ['w', 'a']) { const stream = await fs.createStream(toPath('a'), mode); await stream.write(mode + '中'); await stream.close(); } return read('a')":
      'w中a中',
    "const stream = fs.createStreamSync(toPath('a'), 'r'), bytes = new Uint8Array(1); stream.readSync(bytes.buffer, { offset: 4 }); return [bytes[0], getCode(() => stream.write('x'))]":
      [97, 'async 13900005'],
    "const stream = fs.fdopenStreamSync(write('b', 'kept').fd, 'w'); stream.closeSync(); return [read('b'), getCode(() => stream.closeSync())]":
      ['kept', '13900005'],
    "const file = fs.createRandomAccessFileSync(write('c', 'abcdef')); file.setFilePointer(1); file.writeSync('X', { offset: 2 }); return [file.filePointer, read('c')]":
      [4, 'abcXef'],
    [`const text = '中'.repeat(50_000), chunks = []; write('text', text);
      const stream = fs.createReadStream(toPath('text'));
      stream.on('data', ({ data }) => chunks.push(data));
      await waitForEvent(stream, 'close');
      return [chunks.length > 1, chunks.join('') === text, stream.bytesRead]`]: [true, true, 150_000],
    [`const bytes = Uint8Array.from({ length: 100_000 }, (_, index) => index * 7); write('binary', bytes.buffer);
      await waitForEvent(fs.createReadStream(toPath('binary'), { start: 1 }).pipe(fs.createWriteStream(toPath('copy'))), 'finish');
      return new Uint8Array(new fs.AtomicFile(toPath('copy')).readFully()).toHex() === bytes.subarray(1).toHex()`]: true,
    [`write('atomic/file', 'old');
      const [file, states] = [new fs.AtomicFile(toPath('atomic/file')), []];
      for (const end of ['failWrite', 'finishWrite']) { file.startWrite().write('new'); states.push(read('atomic/file')); file[end](); states.push(readTree('atomic')); }
      return states`]: ['old', '/file=old', 'old', '/file=new'],
  }));

it('filters listings', () =>
  assertFileCases({
    "write('d/a.txt', 'long'); write('d/a+b.md', ''); write('d/e/ab.txt', 'x'); fs.utimes(toPath('d/a.txt'), 5000); return 0": 0,
    "[{ displayName: ['a?.*', 'a+*'] }, { fileSizeOver: 1 }, { suffix: ['.txt'], lastModifiedAfter: 5 }].map((filter) => fs.listFileSync(toPath('d'), { recursion: true, filter }))":
      [['/a+b.md', '/e/ab.txt'], ['/a.txt'], ['/e/ab.txt']],
    "fs.listFileExt(toPath('d'), { listNum: 1, fileFilter: { filter: (name) => !name.includes('+') } })": ['a.txt'],
  }));

it('copies and moves directories, and loses no file in a conflict', () => {
  const transfer = (name, mode) => `const base = '${name}${mode}';
    write(base + '/src/both', 'new'); write(base + '/src/sub/added', 'new'); write(base + '/dest/src/both', 'old'); write(base + '/dest/src/other', 'old');
    const error = await fs.${name}(toPath(base + '/src'), toPath(base + '/dest'), ${mode}).catch((error) => [error.code, error.data?.length ?? 0]);
    return [error ?? null, readTree(base).replaceAll('/dest/src', 'D').replaceAll('/src', 'S')]`;
  return assertFileCases({
    [transfer('copyDir', 0)]: [[13900015, 1], 'D/both=old D/other=old D/sub/added=new S/both=new S/sub/added=new'],
    [transfer('copyDir', 1)]: [null, 'D/both=new D/other=old D/sub/added=new S/both=new S/sub/added=new'],
    [transfer('moveDir', 0)]: [[13900032, 0], 'D/both=old D/other=old S/both=new S/sub/added=new'],
    [transfer('moveDir', 1)]: [[13900015, 1], 'D/both=old D/other=old D/sub/added=new S/both=new'],
    [transfer('moveDir', 2)]: [null, 'D/both=new D/other=old D/sub/added=new'],
    [transfer('moveDir', 3)]: [null, 'D/both=new D/sub/added=new'],
    [`write('x/x/file', 'kept'); fs.symlinkSync(toPath('x/x'), toPath('alias'));
      const moves = [['x', ''], ['x/x', ''], ['x', 'alias']].map(([src, dest]) => () => fs.moveDirSync(toPath(src), toPath(dest), 3));
      return [...moves.map(getCode), readTree('x')]`]: ['13900020', '13900020', '13900020', '/x/file=kept'],
    "const [first, second] = [write('same', 'kept'), fs.openSync(toPath('same'), READ_WRITE)]; return [getCode(() => fs.copyFileSync(first.fd, second.fd)), read('same')]":
      ['13900020', 'kept'],
  });
});

it('reports the progress of a copy, and cancels it', () =>
  assertFileCases({
    [`write('tree/large', new ArrayBuffer(3 << 20)); write('tree/sub/small', 'x');
      const sizes = [], progressListener = ({ processedSize, totalSize }) => sizes.push(totalSize - processedSize);
      await fs.copy(fileUri.getUriFromPath(toPath('tree')), fileUri.getUriFromPath(toPath('copy')), { progressListener });
      return [...sizes, read('copy/sub/small')]`]: [(2 << 20) + 1, (1 << 20) + 1, 1, 0, 'x'],
    [`const copySignal = new fs.TaskSignal();
      const code = await getCode(() => fs.copy(toPath('tree/large'), toPath('part'), { copySignal, progressListener: () => copySignal.cancel() }));
      return [code, fs.statSync(toPath('part')).size]`]: ['async 13900049', 1 << 20],
  }));

it('watches a directory until it is stopped', () =>
  assertFileCases({
    [`const IN_CREATE = 0x100, names = [];
      let notify;
      const watcher = fs.createWatcher(root, IN_CREATE, ({ fileName, event }) => notify(names.push([fileName.slice(root.length), event])));
      watcher.start();
      for (const name of ['a', 'b']) await new Promise((resolve) => { notify = resolve; write(name, ''); });
      watcher.stop(); write('c', ''); await sleep(20);
      return names`]: [
      ['/a', 0x100],
      ['/b', 0x100],
    ],
    "getCode(() => fs.createWatcher(toPath('none'), 1, () => {}).start())": '13900002',
  }));

it('hashes a file of several chunks, and a stream', () => {
  const computeDigest = (algorithm) => createHash(algorithm).update('x'.repeat(1_500_000)).digest('hex').toUpperCase();
  return assertFileCases({
    "write('a', 'x'.repeat(1_500_000)); return ['md5', 'sha1', 'sha256'].map((name) => hash.hash(toPath('a'), name))": [
      'md5',
      'sha1',
      'sha256',
    ].map(computeDigest),
    "const stream = hash.createHash('md5'); stream.update(new fs.AtomicFile(toPath('a')).readFully()); return stream.digest()":
      computeDigest('md5'),
    "getCode(() => hash.hash(toPath('a'), 'crc32'))": '13900020',
  });
});
