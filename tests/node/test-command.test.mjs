// `abilitykit test`, with the real hypium.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { it } from 'node:test';

import { ak, akJson, createTempDirectory, run, start, waitUntil, writeFiles } from './support/fixture.mjs';
import { createScript, writeSkillProject } from './support/apps.mjs';
import { createTestFile, installHypium, writeTestProject } from './support/hypium.mjs';

/** Long enough that only a test that never ends reaches it. */
const LONG_TIMEOUT = ['--timeout', '120'];

function runTests(project, ...flags) {
  const timeout = flags.includes('--timeout') ? [] : LONG_TIMEOUT;
  const { status, stdout, stderr } = ak(['test', project, '--json', ...timeout, ...flags], { check: false });
  assert.notEqual(stdout, '', stderr);
  const report = JSON.parse(stdout);
  return { status, ...report, byName: Object.fromEntries(report.tests.map((test) => [test.name, test])) };
}

const getCounts = ({ status, passed, failed, skipped }) => ({ status, passed, failed, skipped });
const listNames = ({ tests }) => tests.map(({ suite, name }) => `${suite}#${name}`);

it('reports failures at their source lines, as text, JSON and JUnit XML', () => {
  const project = writeTestProject(`describe('Math', () => {
    it('adds', 0, () => { console.log('quiet'); expect(1 + 1).assertEqual(2); });
    it('<compares> & "fails"', 0, () => { console.log('noise \\u001b[0m'); expect(1 as number).assertEqual(2); });
    it('throws', 0, async () => { await null; throw new RangeError('too far'); });
  });`);
  const junitFile = `${createTempDirectory()}/reports/junit.xml`;
  const report = runTests(project, '--junit', junitFile);
  assert.deepEqual(getCounts(report), { status: 1, passed: 1, failed: 2, skipped: 0 });
  const [, compared, thrown] = report.tests;
  assert.deepEqual([compared.message, compared.output], ['expect 1 equals 2', ['noise \u001b[0m']]);
  assert.match(compared.location, /^entry\/src\/test\/List\.test\.ets:5:\d+$/);
  assert.equal(thrown.message, 'RangeError: too far');
  assert.match(thrown.location, /List\.test\.ets:6:/);

  const readCases = `import json, sys, xml.etree.ElementTree as xml
root = xml.parse(sys.argv[1]).getroot()
print(json.dumps([root.get('failures'), [[case.get('name'), [child.tag for child in case]] for case in root.iter('testcase')]]))`;
  assert.deepEqual(JSON.parse(run('/usr/bin/python3', ['-c', readCases, junitFile]).stdout), [
    '2',
    [
      ['adds', []],
      ['<compares> & "fails"', ['failure', 'system-out']],
      ['throws', ['failure']],
    ],
  ]);

  const { stdout } = ak(['test', ...LONG_TIMEOUT], { cwd: project, check: false });
  assert.match(stdout, /FAIL Math#throws\n +RangeError: too far\n +at .*List\.test\.ets:6:/);
  assert.match(stdout, /\n1 passed, 2 failed, 0 skipped\n$/);
  assert.doesNotMatch(stdout, /quiet|Hypium|OHOS_REPORT/);
});

it('times out each kind of hanging test, and goes on to the next', () => {
  const project = writeTestProject(`describe('Hangs', () => {
    it('awaits', 0, () => new Promise(() => {}));
    it('omits done', 0, (done: Function) => {});
    it('loops', 0, () => { for (;;); });
    it('loops over jobs', 0, async () => { for (;;) await null; });
    it('loops in a timer', 0, (done: Function) => { setTimeout(() => { for (;;); }); });
  });`);
  const report = runTests(project, '--timeout', '0.2');
  assert.deepEqual(getCounts(report), { status: 1, passed: 0, failed: 5, skipped: 0 });
  for (const [index, { message, location }] of report.tests.entries()) {
    assert.equal(message, 'timed out after 0.2 s');
    assert.match(location, new RegExp(`List\\.test\\.ets:${index + 4}:`));
  }
});

it('ends a run whose process is blocked or has exited, and counts the tests that are left', () => {
  const createProject = (body) =>
    writeTestProject(`describe('S', () => { it('stops', 0, () => { ${body} }); it('later', 0, () => {}); });`, {
      imports: "import { fileIo } from '@kit.CoreFileKit'; import { process } from '@kit.ArkTS';",
    });
  const blocked = createProject("fileIo.openSync(getContext().bundleCodeDir + '/fifo')");
  run('mkfifo', [`${blocked}/fifo`]);
  const blockedReport = runTests(blocked, '--timeout', '0.2');
  assert.equal(blockedReport.status, 1);
  assert.match(blockedReport.byName.stops.message, /timed out after 0.2 s, with its process blocked.*did not run: 1/);
  const exitedReport = runTests(createProject('process.exit(0)'));
  assert.equal(exitedReport.status, 1);
  assert.match(exitedReport.byName.stops.message, /the test process exited.*did not run: 1/);
});

it('fails the test whose callback, promise or hook throws, and ends despite pending timers', () => {
  const report = runTests(
    writeTestProject(`describe('Async', () => {
      it('timer', 0, (done: Function) => { setTimeout(() => { throw new Error('in a timer'); }); });
      it('floating', 0, () => { Promise.resolve().then(() => expect(true).assertFalse()); });
      it('leftover', 0, (done: Function) => { setInterval(() => {}, 5); setTimeout(done); });
    });
    describe('Before', () => { beforeAll(() => { throw new Error('no set-up'); }); it('unprepared', 0, () => {}); });
    describe('After', () => { afterAll(() => { throw new Error('no tear-down'); }); it('fine', 0, () => {}); });
    describe('Each', () => { afterEach(() => { throw new Error('no reset'); }); it('unreset', 0, () => {}); });
    describe('Broken', () => { throw new Error('no tests'); });`),
  );
  assert.deepEqual(getCounts(report), { status: 1, passed: 2, failed: 6, skipped: 0 });
  for (const [name, pattern] of Object.entries({
    timer: /in a timer/,
    floating: /expect false/,
    unprepared: /no set-up/,
    '(afterAll)': /no tear-down/,
    unreset: /no reset/,
    '(describe)': /no tests/,
  }))
    assert.match(report.byName[name].message, pattern);
});

it('exits with 1 and names the cause if no test runs', () => {
  const passing = "describe('S', () => it('t', 0, () => {}));";
  for (const [report, pattern] of [
    [runTests(writeSkillProject('com.test.untested', {})), /no tests found.*src\/test or src\/ohosTest/],
    [runTests(writeTestProject("describe('Empty', () => {});")), /no tests found.*declare none/],
    [runTests(writeTestProject(passing), '--filter', 'absent'), /none matches --filter absent/],
  ]) {
    assert.deepEqual(getCounts(report), { status: 1, passed: 0, failed: 0, skipped: 0 });
    assert.match(report.error, pattern);
  }
  const partial = runTests(
    writeTestProject(passing, {
      skills: { idle: createScript({}) },
      files: { 'library/src/main/module.json5': '{ module: ' },
    }),
  );
  assert.deepEqual([partial.status, partial.passed], [1, 1]);
  assert.match(partial.error, /library\/src\/main\/module\.json5 is invalid/);
  const withoutHypium = writeTestProject(passing);
  fs.rmSync(`${withoutHypium}/oh_modules`, { recursive: true });
  for (const [project, pattern] of [
    [withoutHypium, /@ohos\/hypium is not installed.*ohpm install/],
    [writeTestProject('let = ;'), /List\.test\.ets:3:/],
  ]) {
    const report = runTests(project);
    assert.equal(report.status, 1);
    assert.match(report.byName['(loading)'].message, pattern);
  }
  const { status, stderr } = ak(['run', `${withoutHypium}/entry/src/test/List.test.ets`], { check: false });
  assert.deepEqual([status, /abilitykit test/.test(stderr)], [1, true]);
});

it('never passes a test that needs a device, even if the app catches the error', () => {
  const project = writeTestProject(
    `describe('Device', () => {
      it('vibrates', 0, () => vibrator.startVibration());
      it('catches', 0, () => { try { vibrator.startVibration(); } catch {} });
      it('computes', 0, () => {});
    });
    describe('Package', () => it('is missing', 0, () => draw()));`,
    { imports: "import { vibrator } from '@kit.SensorServiceKit'; import { draw } from '@vendor/charts';" },
  );
  const report = runTests(project, '--filter', 'Device#');
  assert.deepEqual(getCounts(report), { status: 0, passed: 1, failed: 0, skipped: 2 });
  assert.match(report.byName.catches.message, /^needs a device: .*vibrator\.startVibration/);
  assert.equal(report.byName.vibrates.needsDevice, true);
  assert.match(runTests(project, '--filter', 'catches').error, /every one was skipped/);

  const mock = `${writeFiles(createTempDirectory(), { 'm.ts': 'export const vibrator = { startVibration() {} };' })}/m.ts`;
  const mocked = runTests(project, '--mock', `@kit.SensorServiceKit=${mock}`);
  assert.deepEqual(getCounts(mocked), { status: 1, passed: 3, failed: 1, skipped: 0 });
  assert.match(mocked.byName['is missing'].message, /@vendor\/charts.*ohpm install/);
  assert.deepEqual(getCounts(runTests(project, '--strict')), { status: 1, passed: 1, failed: 3, skipped: 0 });
});

it('finds both directories of every module, and selects by module, kind and name', () => {
  const declare = (suite) => createTestFile(`describe('${suite}', () => it('t', 0, () => {}));`);
  const project = writeTestProject("describe('Unit', () => describe('Inner', () => it('t', 0, () => {})));", {
    files: {
      'entry/src/test/Unlisted.test.ets': declare('Unlisted'),
      'entry/src/ohosTest/module.json5': { module: { abilities: [{ name: 'T', srcEntry: './ets/TestAbility.ets' }] } },
      'entry/src/ohosTest/ets/TestAbility.ets': `import { Hypium } from '@ohos/hypium';
        export default class { onCreate() { AppStorage.setOrCreate('context', this.context); Hypium.hypiumTest(); } }`,
      'entry/src/ohosTest/ets/test/List.test.js': createTestFile(
        `describe('Device', () => it('t', 0, async () => {
          const { context } = await abilityDelegatorRegistry.getAbilityDelegator().getCurrentTopAbility();
          expect(context).assertEqual(AppStorage.get('context'));
          expect(context.abilityInfo.moduleName).assertEqual('entry');
          expect(appContext.filesDir).assertEqual(context.filesDir);
          expect(abilityDelegatorRegistry.getArguments().bundleName).assertEqual('com.test.tested');
        }));`,
        `import { abilityDelegatorRegistry } from '@kit.TestKit';
        const appContext = abilityDelegatorRegistry.getAbilityDelegator().getAppContext();`,
      ),
      'library/src/main/module.json5': { module: { name: 'library', type: 'har' } },
      'library/src/test/A.test.ets': declare('A'),
      'library/src/test/nested/B.test.ts': declare('B'),
    },
  });
  const report = runTests(project);
  assert.deepEqual([report.status, listNames(report)], [0, ['Unit.Inner#t', 'Device#t', 'A#t', 'B#t']]);
  assert.deepEqual(listNames(runTests(project, '--module', 'entry', '--kind', 'ohosTest')), ['Device#t']);
  assert.deepEqual(listNames(runTests(project, '--filter', 'Inner#', '--filter', 'B')), ['Unit.Inner#t', 'B#t']);
  assert.match(ak(['test', project, '--module', 'libary'], { check: false }).stderr, /none of entry, library/);
});

it("runs confined as the app, with fresh data, and leaves the user's installed copy alone", () => {
  const secret = `${writeFiles(createTempDirectory(), { 'secret.txt': 'secret' })}/secret.txt`;
  const project = writeTestProject(
    `describe('Confined', () => {
      const getErrorCode = (operation: Function) => { try { operation(); return 0; } catch (error) { return error.code; } };
      it('reads no other file', 0, () => expect(getErrorCode(() => fileIo.readTextSync('${secret}'))).assertLarger(13900000));
      it('cannot write its code', 0, () => expect(getErrorCode(() => fileIo.mkdirSync(getContext().bundleCodeDir + '/x'))).assertLarger(13900000));
      it('starts empty', 0, () => fileIo.mkdirSync(getContext().filesDir + '/once'));
      it('shares data with its skill', 0, async () => {
        const { result } = await skillManager.execute({ skillName: 'lister', functionName: 'list' });
        expect(result.value).assertDeepEquals(['once']);
      });
      it('has no requested permission', 0, async () => {
        expect(await (async () => cliManager.execCmd('true'))().catch((error) => error.code)).assertEqual(201);
      });
    });`,
    {
      imports: "import { fileIo } from '@kit.CoreFileKit'; import { cliManager, skillManager } from 'abilitykit';",
      requests: ['EXEC_CLI_TOOL'],
      skills: {
        lister: createScript(
          { list: 'return fileIo.listFileSync(info.context.filesDir)' },
          "import { fileIo } from '@kit.CoreFileKit';",
        ),
      },
    },
  );
  ak(['install', project]);
  const installedApps = akJson(['apps']);
  for (const { tests } of [runTests(project), runTests(project)])
    assert.deepEqual(
      tests.map(({ status, message }) => message ?? status),
      Array(5).fill('passed'),
    );
  assert.deepEqual(akJson(['apps']), installedApps);
  const listed = run('ohos-arkTSScript', ['--skillName', 'lister', '--functionName', 'list']).stdout;
  assert.deepEqual(JSON.parse(listed), { value: [] });
});

it('has the network only with --network', async (t) => {
  const server = http.createServer((_, response) => response.end('pong')).listen(0, '127.0.0.1');
  t.after(() => server.close());
  await once(server, 'listening');
  const project = writeTestProject(
    `describe('Http', () => it('gets', 0, async () => {
      expect((await http.createHttp().request('http://127.0.0.1:${server.address().port}/')).result).assertEqual('pong');
    }));`,
    { imports: "import { http } from '@kit.NetworkKit';", requests: ['INTERNET'] },
  );
  const runAsync = async (...flags) =>
    JSON.parse(await start('abilitykit', ['test', project, '--json', ...LONG_TIMEOUT, ...flags]).nextLine());
  assert.match((await runAsync()).tests[0].message, /201.*INTERNET/);
  assert.equal((await runAsync('--network')).passed, 1);
});

it('removes its state directory when it is interrupted', async () => {
  const temporaryDirectory = createTempDirectory();
  const project = writeTestProject("describe('S', () => it('waits', 0, () => new Promise(() => {})));");
  const child = start('abilitykit', ['test', project, ...LONG_TIMEOUT], { env: { TMPDIR: temporaryDirectory } });
  assert.equal(await child.nextLine(), 'entry/src/test');
  await waitUntil(() => fs.readdirSync(temporaryDirectory).length === 1);
  child.kill('SIGTERM');
  assert.deepEqual(await child.exited, [null, 'SIGTERM']);
  assert.deepEqual(fs.readdirSync(temporaryDirectory), []);
});

for (const [template, passed] of Object.entries({ skill: 2, agent: 1 })) {
  it(`passes the tests of \`abilitykit new ${template}\``, () => {
    const project = `${createTempDirectory()}/greeter`;
    ak(['new', template, project]);
    assert.deepEqual(getCounts(runTests(installHypium(project))), { status: 0, passed, failed: 0, skipped: 0 });
  });
}
