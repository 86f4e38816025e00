// Raw input and output, descriptors as stdio, and argument vectors.
import { ak, writeFiles, createSeededRandom, createTempDirectory, kit, run, waitUntil } from './support/fixture.mjs';

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

const { cliManager } = kit;
const directory = createTempDirectory();
const random = createSeededRandom(1);
const data = Buffer.from(Uint8Array.from({ length: 1 << 20 }, () => random() * 256).buffer);

function openFile(context, name, flags, content) {
  if (content !== undefined) fs.writeFileSync(`${directory}/${name}`, content, { mode: 0o600 });
  const fd = fs.openSync(`${directory}/${name}`, flags);
  context.after(() => fs.closeSync(fd));
  return fd;
}

it('returns raw output in results, in events and in replays', async () => {
  const [chunks, replayed] = [[], []];
  const collectInto = (list) => ({ onEvent: (event) => list.push(event.bytes ?? Buffer.from(event.data)) });
  const { sessionId, result } = await cliManager.execCmd('cat', {
    encoding: 'buffer',
    input: data,
    callback: collectInto(chunks),
  });
  assert.ok(Buffer.isBuffer(result.output) && result.output.equals(data));
  assert.deepEqual([result.error, result.outputText], [Buffer.alloc(0), undefined]);
  const expectedEvents = Buffer.concat([data, Buffer.from('0')]);
  assert.ok(Buffer.concat(chunks).equals(expectedEvents));
  await cliManager.subscribeSession(sessionId, collectInto(replayed));
  await waitUntil(() => Buffer.concat(replayed).equals(expectedEvents));
});

it('keeps the head and the tail of raw output, with no marker', async () => {
  const { result } = await cliManager.execCmd('cat', { encoding: 'buffer', input: data, maxOutputBytes: 100 });
  assert.deepEqual(result.output, Buffer.concat([data.subarray(0, 50), data.subarray(-50)]));
  assert.equal(result.outputDropped, data.length - 100);
});

it('writes bytes to a running command', async () => {
  const { sessionId } = await cliManager.execCmd('cat', { background: true, encoding: 'buffer' });
  await cliManager.sendMessage(sessionId, data.subarray(3));
  await waitUntil(async () => (await cliManager.querySession(sessionId)).partial.output.equals(data.subarray(3)));
  await cliManager.closeStdin(sessionId);
  assert.ok((await cliManager.waitSession(sessionId)).result.output.equals(data.subarray(3)));
});

it('flags only the texts in which bytes were replaced', async () => {
  for (const [input, expected] of [
    [Buffer.from('1f8b00ff', 'hex'), true],
    [Buffer.from('中').subarray(0, 2), true],
    ['中\ufffd', undefined],
  ]) {
    const events = [];
    const { result } = await cliManager.execCmd('cat', { input, callback: { onEvent: (event) => events.push(event) } });
    assert.equal(result.outputText, input.toString());
    assert.deepEqual([result.outputHasReplacedBytes, result.errorHasReplacedBytes], [expected, undefined]);
    assert.equal(events[0].hasReplacedBytes, expected);
  }
});

it('runs a program with no shell', async () => {
  const { result } = await cliManager.execFile('printf', ['[%s]', '$HOME', 'a; b', '']);
  assert.equal(result.outputText, '[$HOME][a; b][]');
  await assert.rejects(cliManager.execFile('/absent'), { code: 401, message: /cannot run \/absent/ });
  await assert.rejects(cliManager.execFile('true', [], { shell: 'bash' }), {
    code: 401,
    message: /shell does not apply/,
  });
});

it('copies files through a command, with and without change tracking', async (context) => {
  for (const trackChanges of [false, true]) {
    const stdio = [openFile(context, 'in', 'r', data), openFile(context, 'out', 'w')];
    const options = { stdio, trackChanges, workDir: createTempDirectory() };
    assert.equal((await cliManager.execCmd('gzip | gzip -d', options)).status, 'completed');
    assert.ok(fs.readFileSync(`${directory}/out`).equals(data));
  }
});

it('reads nothing from the stdin of a command that does not start', async (context) => {
  const stdio = [openFile(context, 'unread', 'r', 'text')];
  await assert.rejects(cliManager.execFile('/absent', [], { stdio }), { code: 401, message: /cannot run/ });
  assert.equal(fs.readFileSync(stdio[0], 'utf8'), 'text');
});

it('passes bytes to and from a script of the ArkTS engine', () => {
  const script = `import { cliManager } from '@kit.AbilityKit';
    const { result } = await cliManager.execFile('cat', [], { input: new Uint8Array([0, 255]), encoding: 'buffer' });
    console.log(result.output.join());`;
  assert.match(ak(['run', `${writeFiles(directory, { 'bytes.ets': script })}/bytes.ets`]).stdout, /0,255/);
});

it('keeps the order of stdout and stderr on one descriptor', async (context) => {
  const log = openFile(context, 'log', 'a', 'start\n');
  await cliManager.execCmd('for n in 1 2 3; do echo o$n; echo e$n >&2; done', { stdio: [null, log, log] });
  assert.equal(fs.readFileSync(`${directory}/log`, 'utf8'), 'start\no1\ne1\no2\ne2\no3\ne3\n');
});

it('gives a command only the bytes of a descriptor', async (context) => {
  const [input, output] = [openFile(context, 'input', 'r', 'public'), openFile(context, 'output', 'a+', 'private\n')];
  const { result } = await cliManager.execCmd(
    `exec 3>&1; stat -L -c %F /proc/$$/fd/0 /proc/$$/fd/3 >&2
     { chmod 666 /proc/$$/fd/0 /proc/$$/fd/3; truncate -s 0 /proc/$$/fd/0 /proc/$$/fd/3; } 2>/dev/null; cat`,
    { stdio: [input, output] },
  );
  assert.equal(result.errorText, 'fifo\nfifo\n');
  assert.equal(fs.readFileSync(`${directory}/input`, 'utf8'), 'public');
  assert.equal(fs.readFileSync(`${directory}/output`, 'utf8'), 'private\npublic');
  for (const fd of [input, output]) assert.equal(fs.fstatSync(fd).mode & 0o777, 0o600);
});

it('fails if output cannot be written to its descriptor', async (context) => {
  const full = fs.openSync('/dev/full', 'w');
  context.after(() => fs.closeSync(full));
  await assert.rejects(cliManager.execCmd('echo lost', { stdio: [null, full] }), {
    code: 35600033,
    message: /stdout.*No space left/,
  });
});

it('ends a command whose descriptor nobody reads', async (context) => {
  run('mkfifo', [`${directory}/fifo`]);
  const stdio = [null, openFile(context, 'fifo', 'r+')];
  assert.equal((await cliManager.execCmd('yes', { stdio, timeout: 1 })).result.timeOut, true);
  const { sessionId } = await cliManager.execCmd('echo more', { stdio, background: true });
  await cliManager.clearSession(sessionId);
});

it('refuses a descriptor that cannot be a stream, and names the cause', async (context) => {
  const readable = openFile(context, 'readable', 'r', '');
  for (const [options, message] of [
    [{ stdio: [openFile(context, '.', 'r')] }, /cannot be stdin: Is a directory/],
    [{ stdio: [null, readable] }, /cannot be stdout: it is not open for writing/],
    [{ stdio: [openFile(context, 'writable', 'w')] }, /cannot be stdin: it is not open for reading/],
    [{ stdio: [null, null, 99_999] }, /99999 cannot be stderr: Bad file descriptor/],
    [{ stdio: ['inherit'] }, /stdio\[0\] must be a file descriptor/],
    [{ stdio: [readable], input: '' }, /input and a descriptor for stdin/],
    [{ input: 'text', pty: true }, /pty cannot be combined/],
    [{ encoding: 'latin1' }, /encoding must be/],
  ])
    await assert.rejects(async () => cliManager.execCmd('true', options), { code: 401, message });
});
