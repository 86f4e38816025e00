// Every kit that a script can import, under its `@kit.*` name and its `@ohos.*` name.

import { BusinessError } from '../../../bindings/kit/bridge';
import { describeError } from '../../../bindings/kit/host';
import * as scriptManager from '../../../bindings/kit/scriptManager';
import { MISSING_PACKAGE_CAUSE, createUnsupportedStub, createPartialModule, readConstants } from './unsupported';
import { loadLazyKit } from './lazyKits';
import { hilog, writeLogLine } from './log';
import { globals, system } from './system';

function explainUnsupported(module: string): string {
  const isKit = /^@(kit|ohos|hms|system|arkts)\./.test(module);
  const packageCause = module.endsWith('.so') ? 'it is a native library' : MISSING_PACKAGE_CAUSE;
  return `${isKit ? 'abilitykit lacks it on Linux' : packageCause}; --mock can replace it`;
}

/** A module's entry point, created before its first ability. */
class AbilityStage {
  onCreate(): void {}
  onDestroy(): void {}
}

/** For each kit: the member's name there, the `@ohos.` module that has it as its default (if any), and the member. */
const KITS: Record<string, [string, string, () => object][]> = {
  AbilityKit: [
    ['agentManager', 'app.agent.agentManager', () => loadLazyKit('api').agentManager],
    ['agentConstant', 'app.agent.agentConstant', () => loadLazyKit('api').agentConstant],
    ['AgentExtensionAbility', 'app.agent.AgentExtensionAbility', () => loadLazyKit('api').AgentExtensionAbility],
    ['cliManager', 'app.cli.cliManager', () => loadLazyKit('api').cliManager],
    ['scriptManager', 'app.ability.scriptManager', () => scriptManager],
    ['skillManager', 'bundle.skillManager', () => loadLazyKit('api').skillManager],
    [
      'ServiceExtensionAbility',
      'app.ability.ServiceExtensionAbility',
      () => loadLazyKit('api').ServiceExtensionAbility,
    ],
    ['UIAbility', 'app.ability.UIAbility', () => loadLazyKit('api').UIAbility],
    ['AbilityStage', 'app.ability.AbilityStage', () => AbilityStage],
    ['wantConstant', 'app.ability.wantConstant', () => loadLazyKit('api').wantConstant],
    [
      'AbilityConstant',
      'app.ability.AbilityConstant',
      () => readConstants('@kit.AbilityKit', 'AbilityConstant') as object,
    ],
    [
      'ConfigurationConstant',
      'app.ability.ConfigurationConstant',
      () => readConstants('@kit.AbilityKit', 'ConfigurationConstant') as object,
    ],
    ['appRecovery', 'app.ability.appRecovery', () => loadLazyKit('noOps').appRecovery],
    ['errorManager', 'app.ability.errorManager', () => loadLazyKit('noOps').errorManager],
  ],
  AgentFrameworkKit: [
    ['createA2AServer', '', () => loadLazyKit('api').createA2AServer],
    ['Role', '', () => loadLazyKit('api').Role],
    ['TaskState', '', () => loadLazyKit('api').TaskState],
  ],
  ArkData: [
    ['preferences', 'data.preferences', () => loadLazyKit('preferences').preferences],
    ['relationalStore', 'data.relationalStore', () => loadLazyKit('relationalStore').relationalStore],
  ],
  ArkTS: [
    ['util', 'util', () => loadLazyKit('util').util],
    ['JSON', 'util.json', () => loadLazyKit('json').json],
    ['url', 'url', () => loadLazyKit('url').url],
    ['buffer', 'buffer', () => loadLazyKit('buffer').buffer],
    ['process', 'process', () => loadLazyKit('process').process],
    ['taskpool', 'taskpool', () => loadLazyKit('taskpool').taskpool],
    ['List', 'util.List', () => loadLazyKit('containers').List],
    ['ArrayList', 'util.ArrayList', () => loadLazyKit('containers').ArrayList],
    ['HashMap', 'util.HashMap', () => loadLazyKit('containers').HashMap],
    ['HashSet', 'util.HashSet', () => loadLazyKit('containers').HashSet],
  ],
  ArkUI: [
    ['AppStorageV2', 'arkui.StateManagement', () => loadLazyKit('arkui').AppStorageV2],
    ['font', 'font', () => loadLazyKit('noOps').font],
  ],
  ArkWeb: [['webview', 'web.webview', () => loadLazyKit('noOps').webview]],
  AssetStoreKit: [['asset', 'security.asset', () => loadLazyKit('asset').asset]],
  BasicServicesKit: [
    ['BusinessError', 'base', () => BusinessError],
    ['deviceInfo', 'deviceInfo', () => loadLazyKit('device').deviceInfo],
    ['emitter', 'events.emitter', () => loadLazyKit('emitter').emitter],
    ['systemDateTime', 'systemDateTime', () => loadLazyKit('systemDateTime').systemDateTime],
  ],
  CoreFileKit: [
    ['fileIo', 'file.fs', () => loadLazyKit('fileIo').fileIo],
    ['fileUri', 'file.fileuri', () => loadLazyKit('fileUri').fileUri],
    ['hash', 'file.hash', () => loadLazyKit('fileHash').hash],
  ],
  CryptoArchitectureKit: [
    ['cryptoFramework', 'security.cryptoFramework', () => loadLazyKit('cryptoFramework').cryptoFramework],
  ],
  IPCKit: [['rpc', 'rpc', () => loadLazyKit('api').rpc]],
  NetworkKit: [['http', 'net.http', () => loadLazyKit('http').http]],
  PerformanceAnalysisKit: [
    ['hilog', 'hilog', () => hilog],
    ['hichecker', 'hichecker', () => loadLazyKit('noOps').hichecker],
    ['hiTraceMeter', 'hiTraceMeter', () => loadLazyKit('noOps').hiTraceMeter],
  ],
  TestKit: [
    [
      'abilityDelegatorRegistry',
      'app.ability.abilityDelegatorRegistry',
      () => loadLazyKit('testKit').abilityDelegatorRegistry,
    ],
  ],
};

/** Each export is created when it is first imported. */
type Exports = Map<string, () => unknown>;

const toExportEntries = (members: object): [string, () => unknown][] =>
  Object.entries(members).map(([name, member]) => [name, () => member]);
const modules = new Map<string, Exports>();

function getExports(module: string): Exports {
  let exports = modules.get(module);
  if (exports) return exports;
  exports = new Map(module === 'abilitykit' ? toExportEntries(loadLazyKit('api')) : []);
  for (const [kit, members] of Object.entries(KITS)) {
    for (const [name, ohosName, load] of members) {
      if (module !== `@kit.${kit}` && module !== `@ohos.${ohosName}`) continue;
      let value: object | undefined;
      const getValue = (): object =>
        (value ??=
          typeof load() === 'function'
            ? load()
            : createPartialModule(`${module}: ${name}`, load(), explainUnsupported(module), {
                loadConstants: () => readConstants(`@kit.${kit}`, name),
              }));
      exports.set(name, getValue);
      if (module.startsWith('@ohos.'))
        exports = new Map([...exports, ...toExportEntries(load()), ['default', getValue]]);
    }
  }
  modules.set(module, exports);
  return exports;
}

/** Called by the code that `src/loader.rs` and `src/arkui.rs` generate. */
export const registry = {
  listMembers: (module: string): string[] => [...getExports(module).keys()],
  getMember(module: string, name: string): unknown {
    const getValue = getExports(module).get(name);
    if (getValue) return getValue();
    if (system.isConstant(module, name)) return readConstants(module, name);
    const label = name === 'default' ? module : `${module}: ${name}`;
    return createUnsupportedStub(label, explainUnsupported(module), {
      loadConstants: () => readConstants(module, name),
    });
  },
  /** Defines those of a file's undeclared identifiers that are globals of ArkUI. */
  defineGlobals(names: string[]): void {
    const undefinedNames = names.filter((name) => !(name in globals));
    if (undefinedNames.length > 0) loadLazyKit('arkui').defineGlobals(undefinedNames);
  },
  /** Replaces a `struct` or a builder. */
  createComponent: (name: string, reason: string): unknown => createUnsupportedStub(name, reason, { isStrict: true }),
  /** Runs a top-level statement of a file that has components. */
  guardInitializer(name: string, initialize: () => unknown): unknown {
    try {
      return initialize();
    } catch (error) {
      const reason = `its file is ArkUI, and initializing it threw ${describeError(error)}`;
      if (!name) writeLogLine(true, `A statement in an ArkUI file is skipped: ${describeError(error)}`);
      return createUnsupportedStub(name, reason, { isStrict: true });
    }
  },
};
