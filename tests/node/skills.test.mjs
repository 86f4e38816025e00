// Calling skills: the engine, its failures, and who may call what.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { describe, it } from 'node:test';

import { listHosts, install, readLog, createScript, writeSkillProject, callSkill } from './support/apps.mjs';
import {
  ak,
  akJson,
  writeConfig,
  createTempDirectory,
  waitUntil,
  evaluateInSubprocess,
  isAlive,
  kit,
  release,
  root,
  run,
  writeFiles,
} from './support/fixture.mjs';

const { cliManager, skillManager } = kit;
const installSkills = (name, scripts, options, ...flags) =>
  akJson(['install', writeSkillProject(`com.test.${name}`, scripts, options), ...flags]);
const runTool = (args, options) => run(`${release}/ohos-arkTSScript`, args, { check: false, ...options });
const selectFunction = (skill, name) => ['--skillName', skill, '--functionName', name];

describe('the weather example', () => {
  ak(['install', `${root}/examples/weather`]);

  it('passes check, and runs each documented call from a confined command', async () => {
    assert.deepEqual(akJson(['check', `${root}/examples/weather`]), []);
    for (const { command } of (await skillManager.describe('weather')).functions) {
      const { result } = await cliManager.execCmd(`${command} --strict`);
      assert.equal(JSON.parse(result.outputText).data.city, 'Oslo', result.errorText);
    }
    const { result } = await cliManager.execCmd(
      `ohos-arkTSScript --skillName weather --functionName getToday --strict --args '{"arg1":"Oslo"'`,
    );
    assert.match(result.errorText, /it is not JSON/);
  });

  it('describes its failures', async () => {
    const getFailure = async (...args) =>
      (await skillManager.execute({ skillName: 'weather', functionName: 'getForecast', args })).result;
    const failures = [await getFailure(), await getFailure('Oslo', 16), await getFailure('Atlantis')];
    assert.deepEqual(
      failures.map(({ errCode }) => errCode),
      ['ERR_INVALID_PARAMS', 'ERR_INVALID_PARAMS', 'ERR_NOT_FOUND'],
    );
    assert.ok(failures.every(({ suggestion }) => suggestion));
    assert.equal((await getFailure('上海', 15)).data.days.length, 15);

    const broken = createTempDirectory();
    fs.cpSync(`${root}/examples/weather`, broken, { recursive: true });
    writeFiles(broken, {
      'AppScope/app.json5': { app: { bundleName: 'com.test.broken' } },
      'entry/src/main/ets/service/WeatherService.ets':
        'export class WeatherService { findCity() { throw new Error("down"); } }',
    });
    ak(['install', broken]);
    const { stderr, status } = runTool(selectFunction('weather', 'getToday'));
    assert.deepEqual([status, /com\.example\.weather.* and com\.test\.broken/.test(stderr)], [2, true]);
    assert.match(
      runTool([...selectFunction('weather', 'getToday'), '--bundleName', 'com.test.broken']).stdout,
      /ERR_INTERNAL/,
    );
    ak(['uninstall', 'com.test.broken']);
  });

  it('needs no Node', async () => {
    await callSkill('weather', 'getToday');
    assert.equal(
      fs.readlinkSync(`/proc/${listHosts('com.example.weather')[0].pid}/exe`),
      `${release}/abilitykit-script`,
    );
    assert.equal(
      runTool([...selectFunction('weather', 'getToday'), '--args', '["Oslo"]'], { env: { PATH: '/nonexistent' } })
        .status,
      0,
    );
  });
});

describe('ohos-arkTSScript', () => {
  const createReportingMethod = (name, result) =>
    `${name}(info) { console.log('noise'); scriptManager.completeArkTSScriptInApp(info.context, info.requestCode, ${result}); }`;
  installSkills('tool', {
    echo: createScript({ argv: 'return argv' }),
    codes: `import scriptManager from '@ohos.app.ability.scriptManager';
      export default class { ${createReportingMethod('minus', '{ code: -1, result: { a: "中\\n" } }')} ${createReportingMethod('wraps', '{ code: 256 }')} }`,
  });

  it('turns --args into argv', () => {
    const tenArgs = Object.fromEntries([10, 2, 1].map((n) => [`arg${n}`, n]));
    const cases = [
      [JSON.stringify(tenArgs), ['1', '2', ...Array(7).fill(''), '10']],
      ['{"arg2":"b","arg3":null}', ['', 'b']],
      [
        '{"arg1":true,"arg2":1.5,"arg3":{"a": [1]},"arg4":12345678901234567890}',
        ['true', '1.5', '{"a":[1]}', '12345678901234567890'],
      ],
      ['{"b":"2","a":"1"}', ['1', '2']],
      ['["x",2,null]', ['x', '2', '']],
      [String.raw`{\"a\":1}`, [String.raw`{\"a\":1}`]],
      ['{}', []],
    ];
    for (const [args, argv] of cases)
      assert.deepEqual(JSON.parse(runTool([...selectFunction('echo', 'argv'), '--args', args]).stdout).value, argv);
    assert.equal(runTool([...selectFunction('echo', 'argv'), '--args', '{"arg999999999999":1}']).status, 2);
  });

  it('prints only the result, and exits 0 only for code 0', () => {
    const getOutput = (...args) => (({ status, stdout, stderr }) => [status, stdout, stderr])(runTool(args));
    assert.deepEqual(getOutput(...selectFunction('codes', 'minus')), [255, '{"a":"中\\n"}\n', '']);
    assert.deepEqual(getOutput('-skillName', 'codes', '-functionName', 'minus', '--json', '--verbose'), [
      255,
      '{"code":-1,"result":{"a":"中\\n"}}\n',
      'noise\n',
    ]);
    assert.deepEqual(getOutput(...selectFunction('codes', 'wraps')), [1, '', 'skill execute failed, code=256\n']);
    assert.equal(runTool(selectFunction('absent', 'f')).status, 4);
  });

  it('runs through execTool', async () => {
    const args = { '--skillName': 'echo', functionName: 'argv', arg2: '--b', args: '{"arg1":"$(a)"}' };
    assert.equal(
      (await cliManager.execTool('ohos-arkTSScript', '', args, 'ticket')).result.outputText,
      '{"value":["$(a)","--b"]}\n',
    );
    await assert.rejects(cliManager.execTool('ohos-arkTSScript', '', { functionName: 'argv' }, 'ticket'), {
      code: 401,
    });
  });

  it('takes scriptPath only as a choice among the entries', () => {
    const getExitStatus = (path) => runTool([...selectFunction('echo', 'argv'), '--scriptPath', path]).status;
    assert.deepEqual(
      ['scripts/Main.ets', 'Main', '../codes/scripts/Main.ets', '/etc/Main.ets', 'scripts/Other.ets'].map(
        getExitStatus,
      ),
      [0, 0, 2, 2, 2],
    );
    for (const name of ['constructor', 'toString', 'Argv'])
      assert.match(runTool(selectFunction('echo', name)).stderr, /not found in srcEntries/);
  });
});

describe('ArkTS', () => {
  const toSourceFiles = (files) =>
    Object.fromEntries(Object.entries(files).map(([name, text]) => [`entry/src/main/ets/${name}`, text]));

  it('runs as projects write it', async () => {
    const imports = `import { common, Want } from '@kit.AbilityKit';
      import { BusinessError } from '@kit.BasicServicesKit';
      import { Shape, Colour, Model, double, Declared } from '../../../src/main/ets/model';
      import { greet } from '@ohos/shared';
      import legacy from 'legacy';
      import lazy { slow } from '../../../src/main/ets/slow';
      const enum Size { SMALL = 1, LARGE = SMALL << 2 }
      namespace Inner { export const n: number = 3; }
      let calls: number = 0;`;
    const files = {
      ...toSourceFiles({
        'model/Index.ets': `import { Alias } from './types'; export { Shape, Colour } from './types'; export { Alias };
          export * from './Model'; export { double, Declared } from './plain';`,
        'model/types.ets':
          "export interface Shape { sides: number }\nexport type Alias = string;\nexport enum Colour { RED = 'red' }",
        'model/Model.ts': `const twice = (_: object, __: string, method: PropertyDescriptor) => ({ value() { return 2 * method.value.call(this); } });
          class Base { kept: string = 'kept'; }
          @ObservedV2 export class Model extends Base {
            kept!: string;
            @Trace size: number = this.start + 1;
            constructor(private start: number) { super(); }
            @twice area(): number { return this.size; }
          }`,
        'model/plain.js': 'export const double = (n) => 2 * n;',
        'model/plain.d.ts': 'export declare function double(n: number): number;\nexport interface Declared {}',
        'slow.ets': '@Concurrent\nexport function slow(): string { return "slow"; }',
      }),
      'entry/oh-package.json5': "{ dependencies: { '@ohos/shared': 'file:../common/shared' } }",
      'common/shared/oh-package.json5': { main: './Main.ets' },
      'common/shared/Main.ets': '\ufeffexport function greet(): string {\r\n  return `a\r\nb`;\r\n}',
      'oh_modules/legacy/index.js': 'module.exports = { old: true };',
    };
    const body =
      'const model = new Model(1); return [Colour.RED, Size.LARGE, Inner.n, model.kept, model.area(), double(4), greet(), legacy.old, slow(), ++calls, this.seen = (this.seen ?? 0) + 1]';
    installSkills('language', { language: createScript({ all: body }, imports) }, { files });
    const expected = ['red', 4, 3, 'kept', 4, 8, 'a\nb', true, 'slow'];
    assert.deepEqual(
      [await callSkill('language', 'all'), await callSkill('language', 'all')],
      [
        [...expected, 1, 1],
        [...expected, 2, 1],
      ],
    );
  });

  it('imports what Linux lacks, and throws 801 at its first use', async () => {
    const imports = `import { distributedKVStore } from '@kit.ArkData';
      import { abilityAccessCtrl } from '@kit.AbilityKit';
      import * as ui from '@kit.ArkUI';
      import { util } from '@kit.ArkTS';
      import native from 'libentry.so';
      import { Page } from '../../../src/main/ets/Page';
      const CONFIG = { level: distributedKVStore.UndeclaredLevel.S1 };`;
    const uses = [
      'distributedKVStore.createKVManager()',
      'abilityAccessCtrl.createAtManager()',
      'ui.router.back()',
      'new util.AutoFinalizerCleaner()',
      'native.add(1)',
      '`${CONFIG.level}`',
      'Page.length',
      'info.context.startAbility({})',
    ];
    const files = toSourceFiles({
      'Page.ets': 'export const title = String(1);\n@Component\nexport struct Page { build() { Text("x") } }',
    });
    const projectDirectory = writeSkillProject(
      'com.test.lacking',
      {
        lacking: createScript({ use: `return Promise.all([${uses.map((use) => `failure(() => ${use})`)}])` }, imports),
      },
      { files },
    );
    ak(['install', projectDirectory]);
    const failures = await callSkill('lacking', 'use');
    const names = [
      /ArkData.*distributedKVStore\.createKVManager/,
      /abilityAccessCtrl/,
      /ArkUI.*router/,
      /AutoFinalizerCleaner/,
      /libentry\.so\.add/,
      /S1/,
      /Page\.ets:3:15.*struct Page/,
      /startAbility/,
    ];
    names.forEach((name, index) =>
      assert.ok(failures[index][0] === 801 && name.test(failures[index][1]), failures[index][1]),
    );

    ak([
      'install',
      projectDirectory,
      '--mock',
      `libentry.so=${writeFiles(createTempDirectory(), { 'mock.ts': 'export default { add: (n: number) => n + 1 };' })}/mock.ts`,
    ]);
    assert.equal((await callSkill('lacking', 'use'))[4], null);
  });

  it("runs the host ability's onCreate first, and survives its failure", async () => {
    const module = { mainElement: 'Entry', abilities: [{ name: 'Entry', srcEntry: './ets/Entry.ets' }] };
    const files = toSourceFiles({
      'Entry.ets': `import { UIAbility } from '@kit.AbilityKit'; import { window } from '@kit.ArkUI';
        export default class Entry extends UIAbility { onCreate() { AppStorage.setOrCreate('host', this.context.abilityInfo.name); window.getLastWindow(); } }`,
    });
    installSkills(
      'hosted',
      { hosted: createScript({ get: 'return [AppStorage.get("host"), info.context.applicationInfo.name]' }) },
      { module, files },
    );
    assert.deepEqual(await callSkill('hosted', 'get'), ['Entry', 'com.test.hosted']);
    assert.match(readLog('com.test.hosted').join('\n'), /host ability failed.*getLastWindow/);
  });

  it('runs a file with abilitykit run', () => {
    const projectDirectory = writeFiles(createTempDirectory(), {
      'ok.ets': `import { cliManager } from '@kit.AbilityKit'; setTimeout(async () => console.log((await cliManager.execCmd('echo %d')).result?.outputText, 5));`,
      'bad.ets': 'interface A {}\n\nconst a: A = (null as Object).b;',
    });
    assert.equal(ak(['run', 'ok.ets'], { cwd: projectDirectory }).stdout, '5\n\n');
    const { status, stderr } = ak(['run', 'bad.ets'], { cwd: projectDirectory, check: false });
    assert.deepEqual([status, /TypeError[^]*bad\.ets:3:/.test(stderr)], [1, true]);
  });
});

describe('a failing script', () => {
  const formatCompletion = (value) =>
    `scriptManager.completeArkTSScriptInApp(info.context, info.requestCode, { code: 0, result: { value: ${value} } })`;
  const functions = {
    fine: 'await new Promise((resolve) => setTimeout(resolve, Number(argv[1] ?? 0))); return argv[0]',
    throws: 'throw new RangeError("thrown")',
    throwsLater: 'await new Promise(() => setTimeout(() => { throw new Error("in a timer"); }))',
    neverCompletes: 'await new Promise(() => {})',
    dropsRejection: 'Promise.reject(new Error("lost")); await new Promise(() => {})',
    waits: 'await new Promise(() => setInterval(() => {}, 10))',
    loops: 'for (;;) try { for (;;); } catch {}',
    loopsAsync: 'for (;;) await 0',
    recurses: 'const deeper = (): number => 1 + deeper(); return deeper()',
    leaksMemory: 'globalThis.kept = []; for (;;) try { globalThis.kept.push(new Array(1e5).fill(0)); } catch {}',
    circular: 'const a: Record<string, Object> = {}; return a.a = a',
    twice: `await ${formatCompletion('"first"')}; globalThis.second = await failure(() => ${formatCompletion('"second"')}); await new Promise(() => {})`,
    passesInvalidArguments: `const invalidArguments = [[], [{}, "1", {}], [info.context, "", {}], [info.context, "1", 5], [info.context, 99999, {}]];
      return [globalThis.second[0], ...(await Promise.all(invalidArguments.map((args) => failure(() => scriptManager.completeArkTSScriptInApp(...args))))).map(([code]) => code)]`,
  };
  const source = createScript(functions);
  installSkills('failing', {
    failing: source,
    syntax: 'export default class {\n  f( {\n}',
    lost: "import './absent';",
  });
  installSkills('bystander', {
    bystander: createScript({ count: 'return globalThis.count = (globalThis.count ?? 0) + 1' }),
  });
  const line = source.split('\n').findIndex((text) => text.includes('RangeError')) + 1;

  const failures = {
    throws: new RegExp(`RangeError: thrown[^]*entry/skills/failing/scripts/Main\\.ets:${line}:`),
    throwsLater: /in a timer/,
    neverCompletes: /nothing left to wait for/,
    dropsRejection: /Error: lost/,
    waits: /waits in .*timed out/,
    loops: /loops in .*timed out/,
    loopsAsync: /loopsAsync in .*timed out/,
    recurses: /stack/,
    leaksMemory: /out of memory.*64 MB/,
    circular: /cannot be sent.*circular/,
  };
  for (const [index, [name, message]] of Object.entries(failures).entries()) {
    it(`fails its call when it ${name}, and affects no other`, async () => {
      writeConfig('[skills]\nmemory_mb = 64');
      if (name === 'leaksMemory') ak(['env', 'com.test.failing', 'RESTART=1']);
      await assert.rejects(callSkill('failing', name, { timeout: /timed out/.test(message.source) ? 1 : 180 }), {
        code: 16000050,
        message,
      });
      assert.deepEqual(
        [await callSkill('failing', 'fine', { args: ['ok'] }), await callSkill('bystander', 'count')],
        ['ok', index + 1],
      );
    });
  }

  it('leaves the calls after a timeout to a fresh process, and lets those in progress finish', async () => {
    installSkills('shared', {
      shared: createScript({
        get: 'return globalThis.made ??= new Promise((resolve) => setTimeout(resolve, Number(argv[0]), argv[0]))',
        slow: 'await new Promise((resolve) => setTimeout(resolve, 2500)); return 1',
      }),
    });
    const slow = callSkill('shared', 'slow');
    await assert.rejects(callSkill('shared', 'get', { args: [1e6], timeout: 1 }), /timed out/);
    assert.deepEqual(await Promise.all([slow, ...[1, 1, 1].map((ms) => callSkill('shared', 'get', { args: [ms] }))]), [
      1,
      '1',
      '1',
      '1',
    ]);
    await waitUntil(() => listHosts('com.test.shared').length === 1);
  });

  const BLOCKING_CALLS = {
    'reads a FIFO': "(await import('@kit.CoreFileKit')).fileIo.readTextSync(info.context.filesDir + '/fifo')",
    'is in a long native call': "'a'.repeat(2e7).indexOf('a'.repeat(1e6) + 'b')",
    'is stopped': '',
  };
  for (const [index, [cause, block]] of Object.entries(BLOCKING_CALLS).entries()) {
    it(`has its process killed and replaced when it ${cause}`, async () => {
      const name = `blocked${index}`;
      installSkills(name, { [name]: createScript({ block, locate: 'return info.context.filesDir' }) });
      const directory = await callSkill(name, 'locate');
      run('mkfifo', [`${directory}/fifo`]);
      const [{ pid }] = listHosts(`com.test.${name}`);
      if (!block) process.kill(pid, 'SIGSTOP');
      await assert.rejects(callSkill(name, 'block', { timeout: 1 }), /timed out/);
      assert.equal(await callSkill(name, 'locate', { timeout: 30 }), directory);
      assert.equal(isAlive(pid), false);
    });
  }

  it('lets a call compute until its own timeout, and never runs one that expired behind it', async () => {
    const script = createScript({
      wait: 'await new Promise((resolve) => (globalThis.finish = resolve, setTimeout(resolve, 1e5)))',
      // Longer than the 10 s that code outside any open call gets.
      compute: `await (await import('@kit.AbilityKit')).skillManager.match('any'); console.log('computing');
        for (const end = Date.now() + 10_500; Date.now() < end; ); finish()`,
      count: 'return (globalThis.count = (globalThis.count ?? 0) + 1)',
    });
    installSkills('busy', { busy: script });
    const calls = Promise.all([callSkill('busy', 'wait'), callSkill('busy', 'compute')]);
    await waitUntil(() => readLog('com.test.busy').includes('computing'));
    await assert.rejects(callSkill('busy', 'count', { timeout: 1 }), /timed out/);
    await calls;
    assert.equal(await callSkill('busy', 'count'), 1);
  });

  it('times out a call that waits for a draining process, without running it', async () => {
    const script = createScript({
      hang: 'await new Promise((resolve) => setTimeout(resolve, 1e6))',
      count: 'return (globalThis.count = (globalThis.count ?? 0) + 1)',
    });
    installSkills('draining', { draining: script });
    const slow = assert.rejects(callSkill('draining', 'hang', { timeout: 5 }), /timed out/);
    await assert.rejects(callSkill('draining', 'hang', { timeout: 1 }), /timed out/);
    await assert.rejects(callSkill('draining', 'count', { timeout: 1 }), /timed out after 1 s, before it started/);
    assert.equal(await callSkill('draining', 'count'), 1);
    await slow;
  });

  it('is never sent to a process that is known to have ended', async () => {
    installSkills('restarted', { restarted: createScript({ f: 'return 1' }) });
    for (let n = 0; n < 20; n++) {
      assert.equal(await callSkill('restarted', 'f'), 1);
      ak(['env', 'com.test.restarted', `RESTART=${n}`]);
    }
  });

  it("never gets another call's log", async () => {
    const wait =
      'await (globalThis.gate ??= new Promise((resolve) => (globalThis.open = resolve))); console.log("private")';
    installSkills('logging', {
      logging: createScript({
        wait: `console.log("waiting"); ${wait}`,
        open: 'open(); await new Promise((resolve) => setTimeout(resolve))',
        idle: 'setTimeout(() => {}, 1e6)',
      }),
    });
    await callSkill('logging', 'idle');
    const waiting = callSkill('logging', 'wait');
    await waitUntil(() => readLog('com.test.logging').includes('waiting'));
    const { stderr } = run('ohos-arkTSScript', ['--skillName', 'logging', '--functionName', 'open', '--verbose']);
    await waiting;
    assert.ok(!stderr.includes('private') && stderr.includes('Other calls were running'), stderr);
  });

  it('names the source location of a syntax error or a missing import', async () => {
    await assert.rejects(callSkill('syntax', 'f'), { message: /syntax\/scripts\/Main\.ets:\d:\d/ });
    await assert.rejects(callSkill('lost', 'f'), { message: /Main\.ets:1:8.*'\.\/absent'/ });
  });

  it('returns only its first result', async () => {
    assert.equal(await callSkill('failing', 'twice'), 'first');
    assert.deepEqual(
      await callSkill('failing', 'passesInvalidArguments'),
      [16000003, 401, 16000020, 401, 401, 16000003],
    );
  });

  it("never gets another call's result", async () => {
    const ids = Array.from({ length: 200 }, (_, n) => String(n));
    const failing = assert.rejects(callSkill('failing', 'throwsLater'));
    assert.deepEqual(
      await Promise.all(ids.map((id) => callSkill('failing', 'fine', { args: [id, (id * 7) % 20] }))),
      ids,
    );
    await failing;
  });
});

describe('authorization', () => {
  const hello = createScript({ f: 'return 1' });
  for (const visibility of ['private', 'system', 'public'])
    installSkills(visibility, { [visibility]: hello }, { profile: { visibility } });
  installSkills('guarded', { guarded: hello }, { profile: { permissions: ['com.test.KEY'] }, requests: ['INTERNET'] });
  install('com.test.plain');
  install('com.test.trusted', { requests: ['EXEC_CLI_TOOL'] }, '--system');
  const getErrorCodesAs = (app) =>
    evaluateInSubprocess(
      `return Promise.all(['private', 'system', 'public', 'guarded'].map((skillName) => getErrorCode(() => skillManager.execute({ skillName, functionName: 'f' }))))`,
      { env: { ABILITYKIT_AS: app } },
    );

  it('checks visibility and permissions', () => {
    assert.deepEqual(getErrorCodesAs(''), [17700093, 0, 0, 0]);
    assert.deepEqual(getErrorCodesAs('com.test.private'), [0, 17700093, 0, 201]);
    assert.deepEqual(getErrorCodesAs('com.test.trusted'), [17700093, 0, 0, 201]);
  });

  it('gives a command the skills of whoever started it', () => {
    const statuses = `return (await cliManager.execCmd('for s in system guarded; do ohos-arkTSScript --skillName $s --functionName f >/dev/null; echo $?; done')).result.outputText`;
    assert.equal(evaluateInSubprocess(statuses, { env: { ABILITYKIT_AS: 'com.test.trusted' } }), '0\n3\n');
  });

  it('stops a warm caller whose permission is revoked', () => {
    ak(['grant', 'com.test.plain', 'com.test.KEY']);
    const body = `const call = () => getErrorCode(() => skillManager.execute({ skillName: 'guarded', functionName: 'f' }));
      const before = await call();
      (await import('node:child_process')).execSync('env -u ABILITYKIT_AS abilitykit revoke com.test.plain com.test.KEY');
      return [before, await call()];`;
    assert.deepEqual(evaluateInSubprocess(body, { env: { ABILITYKIT_AS: 'com.test.plain' } }), [0, 201]);
  });

  it('answers the five queries', async () => {
    const { skillPath, ...info } = await skillManager.getSkillInfo('com.test.guarded', 'entry', 'guarded', 15);
    assert.ok(fs.existsSync(`${skillPath}/SKILL.md`));
    assert.deepEqual(info, {
      bundleName: 'com.test.guarded',
      moduleName: 'entry',
      skillName: 'guarded',
      skillType: 0,
      abilityName: '',
      versionCode: 7,
      version: '',
      visibility: 'public',
      description: 'A test skill',
      srcEntries: ['../../skills/guarded/scripts/Main.ets'],
      permissions: ['com.test.KEY'],
      requestPermissions: ['ohos.permission.INTERNET'],
    });
    const calls = [
      'getSkillInfoForSelf("entry", "private", 0)',
      'getSkillInfoForSelf("none", "private", 0)',
      'getSkillInfoForSelf("entry", "none", 0)',
      'getAllSkillInfos(0)',
      'getSkillInfos("none", 0)',
      'getSkillInfos("com.test.public", 0, 4242)',
    ];
    const getErrorCodes = () =>
      evaluateInSubprocess(`return Promise.all([${calls.map((call) => `getErrorCode(() => skillManager.${call})`)}])`, {
        env: { ABILITYKIT_AS: 'com.test.private' },
      });
    assert.deepEqual(getErrorCodes(), [0, 17700002, 17700093, 201, 201, 201]);
    ak(['grant', 'com.test.private', 'MANAGE_SKILL']);
    assert.deepEqual(getErrorCodes(), [0, 17700002, 17700093, 0, 17700001, 17700004]);
  });

  it('shares exactly the listed files, in the granted mode, and only those that the app can open', async () => {
    const secret = `${writeFiles(createTempDirectory(), { secret: 'secret' })}/secret`;
    installSkills('sharing', {
      sharing: `import { scriptManager } from '@kit.AbilityKit'; import { fileIo, fileUri } from '@kit.CoreFileKit';
        export default class { share(info, flags) {
          const [shared, other] = ['my 报告.txt', 'other'].map((name) => info.context.filesDir + '/' + name);
          for (const path of [shared, other]) fileIo.writeSync(fileIo.openSync(path, fileIo.OpenMode.CREATE | fileIo.OpenMode.READ_WRITE).fd, 'text');
          const uris = [shared, '${secret}', info.context.filesDir].map(fileUri.getUriFromPath);
          scriptManager.completeArkTSScriptInApp(info.context, info.requestCode, { code: 0, uris, flags: Number(flags), result: { other: fileUri.getUriFromPath(other) } });
        } }`,
    });
    const callShare = (flags) => skillManager.execute({ skillName: 'sharing', functionName: 'share', args: [flags] });
    const {
      uris: [shared, ...rejectedUris],
      result,
    } = await callShare(1);
    const fd = await skillManager.openUri(shared);
    assert.equal(fs.readFileSync(fd, 'utf8'), 'text');
    assert.throws(() => fs.writeSync(fd, 'x'), { code: 'EBADF' });
    for (const uri of [...rejectedUris, result.other]) await assert.rejects(skillManager.openUri(uri), { code: 201 });
    assert.equal(
      evaluateInSubprocess(`return getErrorCode(() => skillManager.openUri(${JSON.stringify(shared)}))`),
      201,
    );
    const saved = `${createTempDirectory()}/new`;
    const saveFiles = () =>
      run(
        'ohos-arkTSScript',
        ['--skillName', 'sharing', '--functionName', 'share', '--args', '[1]', '--saveFiles', saved],
        { check: false },
      );
    assert.match(saveFiles().stderr, /no skill has shared/);
    assert.equal(fs.readFileSync(`${saved}/my 报告.txt`, 'utf8'), 'text');
    assert.match(saveFiles().stderr, /is saved as/);
    assert.deepEqual(fs.readdirSync(saved), ['2-my 报告.txt', 'my 报告.txt']);
    await callShare(3);
    assert.equal(fs.writeSync(await skillManager.openUri(shared), 'x'), 1);
  });

  it('sees each edit of a linked skill at the next call', async () => {
    const projectDirectory = writeSkillProject('com.test.edited', { edited: createScript({ f: 'return 0' }) });
    ak(['install', projectDirectory, '--link']);
    for (const n of [1, 2, 3]) {
      writeSkillProject('com.test.edited', { edited: createScript({ f: `return ${n}` }) }, { at: projectDirectory });
      assert.equal(await callSkill('edited', 'f'), n);
    }
  });
});
