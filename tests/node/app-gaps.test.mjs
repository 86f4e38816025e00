// What real apps use beside their skills: absent kits, files with ArkUI components, mocks, and the host ability.
import assert from 'node:assert/strict';
import { it } from 'node:test';

import { ak, createTempDirectory, run, writeFiles } from './support/fixture.mjs';
import { callSkill, createScript, writeProject, writeSkillProject } from './support/apps.mjs';

const HOSTED = { mainElement: 'Entry', abilities: [{ name: 'Entry', srcEntry: './ets/Entry.ets' }] };
let appCount = 0;

/** `sources` are relative to `entry/src/main/ets`, which `imports` names `ETS`. */
function installApp(body, imports, { sources = {}, module, flags = [] } = {}) {
  const name = `gap${++appCount}`;
  const files = Object.fromEntries(Object.entries(sources).map(([file, text]) => [`entry/src/main/ets/${file}`, text]));
  const script = createScript({ f: body }, imports.replaceAll('ETS/', '../../../src/main/ets/'));
  const directory = writeSkillProject(`com.test.${name}`, { [name]: script }, { module, files });
  ak(['install', directory, ...flags]);
  return { name, directory, call: () => callSkill(name, 'f') };
}

const listDiagnostics = (directory) =>
  JSON.parse(ak(['check', directory, '--json'], { check: false }).stdout)
    .filter(({ file }) => !file.endsWith('SKILL.md'))
    .map(({ severity, file, message }) => `${severity} ${file.split('/').at(-1)}: ${message}`);

it('reports the facts of its process', async () => {
  const { name, call } = installApp(
    `return [process.pid > 0, process.tid === legacy.pid, process.uid, process.uptime() * 1000 + 1000 > process.getStartRealtime(),
      new process.ProcessManager().getEnvironmentVar('GREETING'), (await failure(() => process.kill(9, 1)))[0]]`,
    "import { process } from '@kit.ArkTS'; import legacy from '@ohos.process';",
  );
  ak(['env', `com.test.${name}`, 'GREETING=hello']);
  assert.deepEqual(await call(), [true, true, process.getuid(), true, 'hello', 801]);
});

it('gives the enums and constants of absent kits their values', async () => {
  const { call, directory } = installApp(
    `return [bundleManager.BundleFlag.GET_BUNDLE_INFO_WITH_APPLICATION | bundleManager.BundleFlag.GET_BUNDLE_INFO_WITH_METADATA,
      pasteboard.MIMETYPE_TEXT_PLAIN, LengthUnit.VP, Object.keys(connection.NetBearType).includes('BEARER_WIFI'), KeyCode.KEYCODE_A,
      AbilityConstant.LaunchReason.SHARE, (await failure(() => bundleManager.getBundleInfoForSelf(0)))[0]]`,
    `import { AbilityConstant, bundleManager } from '@kit.AbilityKit'; import { pasteboard } from '@kit.BasicServicesKit';
    import { LengthUnit } from '@kit.ArkUI'; import connection from '@ohos.net.connection';
    import { KeyCode } from '@ohos.multimodalInput.keyCode';`,
  );
  assert.deepEqual(await call(), [33, 'text/plain', 1, true, 2017, 5, 801]);
  assert.doesNotMatch(listDiagnostics(directory).join(), /LengthUnit|KeyCode/);
});

it('throws 801 with the name of each missing method', async () => {
  const calls = {
    'context.createDisplayContext': 'info.context.createDisplayContext(0)',
    'console.traceHybridStack': 'console.traceHybridStack()',
    'RdbPredicates.inDevices': "new relationalStore.RdbPredicates('t').inDevices([])",
    'MessageSequence.writeAshmem': 'rpc.MessageSequence.create().writeAshmem()',
    'MessageSequence.dupFileDescriptor': 'rpc.MessageSequence.dupFileDescriptor(0)',
    'WriteStream.cork': "fileIo.createWriteStream(info.context.filesDir + '/a').cork()",
    'Md.squeezeSync': "cryptoFramework.createMd('MD5').squeezeSync(1)",
    'appRecovery.restartApp': 'appRecovery.restartApp()',
  };
  const failures = await installApp(
    `return Promise.all([${Object.values(calls).map((call) => `failure(() => ${call})`)}])`,
    `import { relationalStore } from '@kit.ArkData'; import { rpc } from '@kit.IPCKit'; import { fileIo } from '@kit.CoreFileKit';
    import { appRecovery } from '@kit.AbilityKit'; import { cryptoFramework } from '@kit.CryptoArchitectureKit';`,
  ).call();
  assert.deepEqual(
    failures.map(([code, message]) => [code, /(\S+) is not available/.exec(message)?.[1]]),
    Object.keys(calls).map((name) => [801, name]),
  );
});

it('runs a host ability that configures recovery, and uses a class from a file with a struct', async () => {
  const sources = {
    'Entry.ets': `import { appRecovery, errorManager, UIAbility } from '@kit.AbilityKit';
      import { hiTraceMeter } from '@kit.PerformanceAnalysisKit'; import { Presenter } from './View';
      export default class Entry extends UIAbility {
        presenter = new Presenter();
        onCreate() {
          appRecovery.enableAppRecovery(appRecovery.RestartFlag.RESTART_WHEN_JS_CRASH);
          errorManager.on('error', {});
          hiTraceMeter.startTrace('create', 1);
          AppStorage.setOrCreate('title', this.presenter.title);
        }
      }`,
    'View.ets': "export class Presenter { title = 'ready'; }\n@Component\nstruct View { build() {} }",
  };
  const { call, directory } = installApp("return AppStorage.get('title')", '', { sources, module: HOSTED });
  assert.equal(await call(), 'ready');
  assert.deepEqual(listDiagnostics(directory), []);
});

it('runs the plain code of an ArkUI file, whatever its components contain', async () => {
  const sources = {
    'Page.ets': `import { Unused } from './Missing';
      @Custom() @Entry({ routeName: 'a)b', storage: makeStorage() })
      @Component
      export default struct Page {
        @State text: string = \`{ \${[1].map((n) => { return \`}\`; })}\`; // }
        pattern = /[}"'/]\\/{/g; ratio = this.size! / 2; /* } */
        build() { Column() { Unused({ text: '}中' }) }.width(4 / 2) }
      }
      @Extend(Text) function fancy(size: number) { .fontSize(size) }
      @Builder export function tip(options: Options = { a: 1 }): void { Row() { Text('x') } }
      export const wrapped = wrapBuilder(tip)
      registerTheme()
      @Observed
      export class Model { static note = 'struct Fake {'; @Builder render() { Row() {} } count = double(2); }
      export class Controller extends NodeController {}
      export let counter = 0;
      export function double(value: number): number { counter++; return value * 2; }
      export function fail() { throw new Error('here'); }`,
  };
  const [count, note, counter, stack, ...failures] = await installApp(
    `const uses = [() => Page.title, tip, () => wrapped.builder, () => new Controller(), () => new Model().render()];
    const stack = (() => { try { fail(); } catch (error) { return error.stack; } })();
    return [new Model().count, Model.note, counter, stack, ...await Promise.all(uses.map(failure))]`,
    "import Page, { Controller, Model, counter, fail, tip, wrapped } from 'ETS/Page';",
    { sources },
  ).call();
  assert.deepEqual([count, note, counter], [4, 'struct Fake {', 1]);
  assert.match(stack, /Page\.ets:18:/);
  const causes = [/Page\.ets:4:\d+: struct Page/, /@Builder tip/, /wrapBuilder/, /NodeController/, /@Builder render/];
  causes.forEach((cause, index) => assert.match(failures[index].join(' '), new RegExp(`^801 .*${cause.source}`)));
});

it("ignores compile-time annotations, and has ArkUI's global enums", async () => {
  const sources = {
    'Layout.ets': `import { Available, SuppressWarnings, SuppressWarningsType } from '@kit.BasicServicesKit';
      @Available({ minApiVersion: 'HarmonyOS 26.0.0' })
      export class Layout {
        @SuppressWarnings({
          rules: [SuppressWarningsType.SYSCAP] })
        static describe() { return ['@Available', WidthBreakpoint.WIDTH_MD, typeof undeclaredName]; }
      }
      @Available export function animate() { animateToImmediately({}, () => {}); }`,
  };
  const [description, [code, message]] = await installApp(
    'return [Layout.describe(), await failure(animate)]',
    "import { Layout, animate } from 'ETS/Layout';",
    { sources },
  ).call();
  assert.deepEqual([description, code], [['@Available', 2, 'undefined'], 801]);
  assert.match(message, /animateToImmediately is not available/);
});

it('warns of what the host ability lacks, and prints its failure with every result', () => {
  const sources = {
    'Entry.ets': `import { UIAbility } from '@kit.AbilityKit'; import { startPush } from './Push';
      export default class Entry extends UIAbility { onCreate() { startPush(); } }`,
    'Push.ets': "import { pushService } from '@kit.PushKit';\nexport const startPush = () => pushService.getToken();",
  };
  const { name, directory } = installApp('return 1', '', { sources, module: HOSTED });
  assert.match(listDiagnostics(directory).join(), /^warning Push\.ets: pushService of @kit\.PushKit/);
  const { stdout, stderr } = run('ohos-arkTSScript', ['--skillName', name, '--functionName', 'f']);
  assert.equal(stdout, '{"value":1}\n');
  assert.match(stderr, /host ability failed.*pushService\.getToken/);
});

it('warns of a card profile under another metadata name', () => {
  const ability = { metadata: [{ name: 'agent_config', resource: '$profile:cards' }] };
  assert.match(
    listDiagnostics(writeProject('com.test.cardless', { runtime: 'arkts', ability })).join(),
    /warning module\.json5: the agent has no card.*'agent_config'.*'ohos\.extension\.agent'/,
  );
});

it('mocks one member under both of its names, and keeps the rest of its kit', async () => {
  const mocks = writeFiles(createTempDirectory(), {
    'kit.ts': "import { process as real } from '@kit.ArkTS'; export const process = { pid: 7, is64Bit: real.is64Bit };",
    'member.ts': "import real from '@ohos.process'; export default { pid: 7, is64Bit: real.is64Bit };",
  });
  for (const mock of [`@kit.ArkTS=${mocks}/kit.ts`, `@ohos.process=${mocks}/member.ts`]) {
    const { call } = installApp(
      "return [process.pid, legacy.pid, all.process.pid, typeof process.is64Bit(), util.format('%s', 'a'), (await failure(() => worker.f()))[0]]",
      "import { process, util, worker } from '@kit.ArkTS'; import * as all from '@kit.ArkTS'; import legacy from '@ohos.process';",
      { flags: ['--mock', mock] },
    );
    assert.deepEqual(await call(), [7, 7, 7, 'boolean', 'a', 801], mock);
  }
});
