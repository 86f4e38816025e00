// The app code around a skill, as DevEco's templates and real apps write it.
import assert from 'node:assert/strict';
import { it } from 'node:test';

import { createScript, writeSkillProject, callSkill } from './support/apps.mjs';
import { ak, akJson, createTempDirectory, kit, writeFiles } from './support/fixture.mjs';

const ETS = '../../../src/main/ets';
const HOSTED = { mainElement: 'Entry', abilities: [{ name: 'Entry', srcEntry: './ets/Entry.ets' }] };
let appCount = 0;

/** `main` holds files under `entry/src/main`, and `files` any others. */
function installApp(body, { imports, module, main = {}, files } = {}) {
  const name = `app${++appCount}`;
  const inMain = Object.fromEntries(Object.entries(main).map(([path, text]) => [`entry/src/main/${path}`, text]));
  const projectDirectory = writeSkillProject(
    `com.test.${name}`,
    { [name]: createScript({ f: body, fail: 'throw new Error("unset")' }, imports) },
    { module, files: { ...inMain, ...files } },
  );
  ak(['install', projectDirectory]);
  return { name, projectDirectory, call: (functionName = 'f') => callSkill(name, functionName) };
}

const createAbility = (onCreate) => `import { ConfigurationConstant, UIAbility } from '@kit.AbilityKit';
  export default class Entry extends UIAbility { onCreate() { ${onCreate} } }`;

it("runs the AbilityStage, and then all of DevEco's onCreate", async () => {
  const main = {
    'ets/Stage.ets': `import { AbilityStage } from '@kit.AbilityKit';
      export default class Stage extends AbilityStage { onCreate() { AppStorage.setOrCreate('order', ['stage']); } }`,
    'ets/Entry.ets':
      createAbility(`this.context.getApplicationContext().setColorMode(ConfigurationConstant.ColorMode.COLOR_MODE_NOT_SET);
      this.context.getApplicationContext().on('environment', {});
      this.context.eventHub.on('a', () => {});
      AppStorage.get('order').push('ability');`),
  };
  assert.deepEqual(
    await installApp("return AppStorage.get('order')", {
      module: { ...HOSTED, srcEntry: './ets/Stage.ets' },
      main,
    }).call(),
    ['stage', 'ability'],
  );
});

it("reports the host ability's failure in later errors and in --verbose", async () => {
  const { name, call } = installApp('return 1', {
    module: HOSTED,
    main: { 'ets/Entry.ets': createAbility('this.context.terminateSelf();') },
  });
  await assert.rejects(call('fail'), /unset[^]*host ability failed.*context\.terminateSelf/);
  const { result } = await kit.cliManager.execCmd(`ohos-arkTSScript --skillName ${name} --functionName f --verbose`);
  assert.match(result.errorText, /host ability failed.*context\.terminateSelf/);
});

it('loads constants and stores that use ArkUI', async () => {
  const constants = `import { AppStorageV2 } from '@kit.ArkUI';
    class Counter { count = 1; }
    AppStorageV2.connect(Counter, () => new Counter()).count++;
    export const values = [$r('app.media.icon').params, Color.White, FontWeight.Bold, new LocalStorage({ a: 1 }).get('a'), AppStorageV2.connect(Counter).count];`;
  const { call } = installApp('return values', {
    imports: `import { values } from '${ETS}/Constants';`,
    main: { 'ets/Constants.ets': constants },
  });
  assert.deepEqual(await call(), [['app.media.icon'], '#ffffffff', 'bold', 1, 2]);
});

it('reads strings and raw files', async () => {
  const main = {
    'resources/base/element/string.json': {
      string: [
        { name: 'hi', value: '你好，%s' },
        { name: 'alias', value: '$string:app' },
      ],
    },
    'resources/rawfile/data/a.json': '{}',
  };
  const files = { 'AppScope/resources/base/element/string.json': { string: [{ name: 'app', value: '记账' }] } };
  const body = `const manager = info.context.resourceManager;
    const failures = [() => manager.getStringByNameSync('no'), () => manager.getRawFileContent('../base/element/string.json'), () => manager.getMediaContentSync(1)];
    return [manager.getStringSync($r('app.string.hi').id, '甲'), await manager.getStringByName('alias'), [...await manager.getRawFileContent('data/a.json')],
      manager.getRawFileListSync('data'), (await Promise.all(failures.map(failure))).map(([code]) => code)]`;
  assert.deepEqual(await installApp(body, { main, files }).call(), [
    '你好，甲',
    '记账',
    [123, 125],
    ['a.json'],
    [9001003, 9001005, 801],
  ]);
});

it('loads a barrel that also re-exports ArkUI components, and check only warns', async () => {
  const main = {
    'ets/Index.ets': "export const limit = 3;\nexport { tip } from './Tip';\nexport * from './Card';",
    'ets/Tip.ets': '@Builder\nexport function tip(text: string) { Column() { Text(text) } }',
    'ets/Card.ets': '@Component\nexport struct Card { build() {} }',
  };
  const { projectDirectory, call } = installApp('return [limit, (await failure(tip))[0], (await failure(Card))[0]]', {
    imports: `import { Card, limit, tip } from '${ETS}/Index';`,
    main,
  });
  assert.deepEqual(await call(), [3, 801, 801]);
  assert.deepEqual(
    akJson(['check', projectDirectory])
      .filter(({ message }) => message.includes('ArkUI'))
      .map(({ severity }) => severity),
    ['warning', 'warning'],
  );
});

it('loads a barrel that re-exports a missing package, and fails only where that is used', async () => {
  const main = {
    'ets/Index.ets':
      "export * from './inner/Index'; export * from './Child'; export * from '@kit.ArkTS'; export default 'own';",
    'ets/inner/Index.ets': "export * from '@vendor/charts'; export let limit = 3; export const raise = () => limit++;",
    'ets/Child.ets': "import { Chart, draw } from './Index'; export class Child extends Chart { pen = draw; }",
  };
  const imports = `import own, { Chart, Child, draw, HashSet, limit, raise } from '${ETS}/Index'; import * as all from '${ETS}/Index';`;
  const body = `raise();
    const uses = [draw, () => new Chart(), () => new Child(), () => all.plot()];
    return [own, all.default, limit, new HashSet().length, ...await Promise.all(uses.map(failure))]`;
  const { projectDirectory, call } = installApp(body, { imports, main });
  const [own, alsoOwn, limit, length, ...failures] = await call();
  assert.deepEqual(
    [own, alsoOwn, limit, length, failures.map(([code]) => code)],
    ['own', 'own', 4, 0, [801, 801, 801, 801]],
  );
  assert.match(failures[0][1], /@vendor\/charts: draw is not available/);
  assert.ok(
    akJson(['check', projectDirectory]).some(({ message }) =>
      /Chart, draw, plot of @vendor\/charts.*--mock @vendor\/charts=FILE/.test(message),
    ),
  );
});

it('generates BuildProfile', async () => {
  const files = {
    'entry/build-profile.json5': { buildOption: { arkOptions: { buildProfileFields: { REGION: 'cn' } } } },
  };
  const imports = "import BuildProfile from 'BuildProfile'; import { REGION } from '../../../BuildProfile';";
  const { name, call } = installApp(
    'return [BuildProfile.BUNDLE_NAME, BuildProfile.VERSION_CODE, BuildProfile.DEBUG, REGION]',
    { imports, files },
  );
  assert.deepEqual(await call(), [`com.test.${name}`, 7, false, 'cn']);
});

it('supports feature detection, and loads their shared navigation', async () => {
  const imports = `import { deviceInfo } from '@kit.BasicServicesKit'; const stack = new NavPathStack();`;
  const body = `return [['Ability.AgentRuntime.Core', 'Multimedia.Camera.Core'].map((name) => canIUse('SystemCapability.' + name)),
    ['26.0.0', '5.0.1', 20, '26.1.0', '27.0.0', 'new'].map(deviceInfo.apiAvailable), (await failure(() => stack.pushPath({})))[0]]`;
  assert.deepEqual(await installApp(body, { imports }).call(), [
    [true, false],
    [true, true, true, false, false, false],
    801,
  ]);
});

it("does not run a native library's declarations, and logs an 801 that the app has caught", async () => {
  const files = {
    'entry/oh-package.json5': { dependencies: { 'libfast.so': 'file:./src/main/cpp/types/libfast' } },
    'entry/src/main/cpp/types/libfast/Index.d.ts': 'export const add: (a: number) => number;',
  };
  const { name, projectDirectory, call } = installApp('return (await failure(() => fast.add(1)))[0]', {
    imports: `import fast from 'libfast.so';`,
    files,
  });
  assert.equal(await call(), 801);
  assert.deepEqual(
    akJson(['check', projectDirectory]).filter(({ severity }) => severity === 'error'),
    [],
  );
  assert.match(
    (await kit.cliManager.execCmd(`ohos-arkTSScript --skillName ${name} --functionName f --verbose`)).result.errorText,
    /libfast\.so\.add is not available/,
  );
});

it("imports names from CommonJS, and through an index that re-exports an ArkUI file's export list", async () => {
  const main = {
    'ets/assigned.js': 'exports.one = 1;',
    'ets/literal.js': 'const two = 2; module.exports = { two, three: 3 };',
    'ets/Page.ets': '@Component\nstruct Inner { build() { Text("x") } }\nexport { Inner as Page }',
    'ets/Index.ets':
      "export * from './Page'; export * from './assigned'; export * from './literal'; export * from '@kit.ArkTS';",
  };
  assert.deepEqual(
    await installApp('return [one, two, three, typeof Page]', {
      imports: `import { one, two, three, Page } from '${ETS}/Index';`,
      main,
    }).call(),
    [1, 2, 3, 'function'],
  );
});

it("gives an ArkUI file's constants their values, and throws 801 for one whose initializer fails", async () => {
  const main = {
    'ets/Page.ets': `export const ENABLED: boolean = false; // for now\nexport const MAX = 5 * 1_000\nexport const URL = 'https://a.example/';
export const JOINED = 'a'\n  + suffix();\nexport const TEMPLATE = \`x\` + 'y';\nexport enum Mode {\n  A, // first\n  B = 4,\n}
export class Limits { static readonly LOW = 1; }\n@Component\nexport struct Page { build() {} }`,
    'ets/Index.ets': "export * from './Page';",
  };
  const imports = `import { ENABLED, JOINED, Limits, MAX, TEMPLATE } from '${ETS}/Page'; import { Mode, URL } from '${ETS}/Index';`;
  const body = `const uses = [() => JOINED + ''];
    return [ENABLED, MAX, URL, Mode.B, TEMPLATE, Limits.LOW, (await Promise.all(uses.map(failure))).map(([code]) => code)]`;
  assert.deepEqual(await installApp(body, { imports, main }).call(), [
    false,
    5000,
    'https://a.example/',
    4,
    'xy',
    1,
    [801],
  ]);
});

it("shares a namespace's variables, and reads ambient enums and commented hints", async () => {
  const source = `export namespace Settings {
      export class Settings {}
      export let token = '', unset: number
      export namespace Inner { export let count = 0; export const bump = () => ++count; }
      export function swap(next: string) { const last = token; token = next; unset = 1; return last; }
    }
    declare const enum Level { HIGH = 2 }
    @Concurrent
    // Runs apart on a device.
    export async function level() { return Level.HIGH; }`;
  const body = `Settings.token = 'a'; Settings.Inner.bump();
    return [Settings.swap('b'), Settings.token, Settings.unset, Settings.Inner.count, await level()]`;
  const imports = `import { level, Settings } from '${ETS}/Settings';`;
  assert.deepEqual(await installApp(body, { imports, main: { 'ets/Settings.ets': source } }).call(), [
    'a',
    'b',
    1,
    1,
    2,
  ]);
});

it('finds files in any case, and modules however they are listed, with their resources', async () => {
  const files = {
    'build-profile.json5': { modules: [{ name: 'base', srcPath: './commons/base' }] },
    'oh-package.json5': { overrides: { forked: 'file:./forks/it' } },
    'entry/oh-package.json5': { dependencies: { '@app/base': '@module:base', forked: '^1.0.0' } },
    'forks/it/Index.ets': 'export const forked = 1;',
    'commons/base/oh-package.json5': { name: '@app/base', main: 'Index.ets' },
    'commons/base/Index.ets': "export * from './src/Utils/DateUtil';",
    'commons/base/src/utils/dateUtil.ets': 'export const day = 2;',
    'commons/base/src/main/resources/base/element/string.json': {
      string: [
        { name: 'own', value: 'base' },
        { name: 'both', value: 'base' },
      ],
    },
    'commons/base/src/main/resources/rawfile/b.txt': 'b',
  };
  const main = {
    'resources/base/element/string.json': { string: [{ name: 'both', value: 'entry' }] },
    'resources/rawfile/a.txt': 'a',
  };
  const body = `const manager = info.context.resourceManager;
    return [forked, day, ...['own', 'both'].map((name) => manager.getStringByNameSync(name)), manager.getRawFileListSync('')]`;
  const imports = "import { day } from '@app/base'; import { forked } from 'forked';";
  assert.deepEqual(await installApp(body, { imports, main, files }).call(), [
    1,
    2,
    'base',
    'entry',
    ['a.txt', 'b.txt'],
  ]);
});

it('names the unsupported member after a dynamic import', async () => {
  const body = `const [{ geoLocationManager }, charts] = [await import('@kit.LocationKit'), await import('@vendor/charts')];
    return Promise.all([() => geoLocationManager.getCurrentLocation(), () => charts.draw()].map(failure))`;
  assert.match(
    String(await installApp(body).call()),
    /^801,.*geoLocationManager\.getCurrentLocation is not.*,801,.*charts: draw is not/,
  );
  // The script also imports this kit statically.
  assert.equal(
    await installApp("return typeof (await import('@kit.AbilityKit')).skillManager.match").call(),
    'function',
  );
});

it('keeps its mocks when a clone is made', async () => {
  const projectDirectory = writeSkillProject('com.test.mocked', {
    mocked: createScript({ f: 'return location' }, "import { location } from '@kit.LocationKit';"),
  });
  ak([
    'install',
    projectDirectory,
    '--mock',
    `@kit.LocationKit=${writeFiles(createTempDirectory(), { 'mock.ts': 'export const location = 42;' })}/mock.ts`,
  ]);
  ak(['install', projectDirectory, '--clone', '1']);
  assert.equal(await callSkill('mocked', 'f'), 42);
});

it('resolves node_modules by exports, imports and main', async () => {
  const files = {
    'node_modules/adder/package.json': {
      exports: { '.': { require: './absent.cjs', import: './lib/adder.js' }, './units/*': './lib/*.js' },
      imports: { '#base': './lib/base.js' },
    },
    'node_modules/adder/lib/adder.js': "import { base } from '#base'; export const add = (value) => base + value;",
    'node_modules/adder/lib/base.js': 'export const base = 10;',
    'node_modules/legacy/package.json': { main: 'main.cjs' },
    'node_modules/legacy/main.cjs': "module.exports = { nested: { inner: 1 }, 'last': 2 };",
  };
  const main =
    "import { add } from 'adder'; import { base } from 'adder/units/base'; import { last } from 'legacy'; console.log(add(1), base, last);";
  const cwd = writeFiles(createTempDirectory(), { ...files, 'main.ets': main });
  assert.equal(ak(['run', 'main.ets'], { cwd }).stdout, '11 10 2\n');
});

it('warns of unsupported members and locales by syntax, and not by text', () => {
  const imports = `import * as fs from '@ohos.file.fs';
    const prefs = { theme: 'dark' }, { mmapSync } = fs;
    // new Date().toLocaleString('de-DE')
    const shadow = (fs) => [fs.shadowed, prefs.theme, 'fs.quoted', "new Intl.Segmenter()"];`;
  const { projectDirectory } = installApp(
    "return [fs.accessSync, fs['connectDfs'], (1).toLocaleString(/* French */ 'fr')]",
    { imports },
  );
  const warnings = akJson(['check', projectDirectory]).filter(({ message }) => message.includes('801'));
  assert.deepEqual(warnings.map(({ message }) => message.split(' is not available')[0]).sort(), [
    'connectDfs, mmapSync of @ohos.file.fs',
    'fr',
  ]);
});
