// Feature detection: `canIUse`, and the versions in `@ohos.deviceInfo`.

/** The first API version that has skills. */
const API_VERSION = 26;

/** The system capabilities of the implemented kits. */
const CAPABILITIES =
  `Ability.AgentRuntime.Core Ability.AbilityRuntime.Core Ability.AbilityRuntime.AbilityCore Ability.AbilityBase
  Communication.IPC.Core Communication.NetStack DistributedDataManager.Preferences.Core DistributedDataManager.RelationalStore.Core
  FileManagement.File.FileIO FileManagement.AppFileService Global.ResourceManager HiviewDFX.HiLog MiscServices.Time Notification.Emitter
  Utils.Lang`.split(/\s+/);

export function canIUse(capability: string): boolean {
  return CAPABILITIES.some((name) => capability === `SystemCapability.${name}`);
}

/** A number such as 20, or a version such as "26.0.0". */
function apiAvailable(version: string | number): boolean {
  if (typeof version === 'number') return Number.isInteger(version) && version > 0 && version <= API_VERSION;
  const major = Number(/^(\d+)\.\d+\.\d+/.exec(version)?.[1]);
  return major < API_VERSION || version === `${API_VERSION}.0.0`;
}

export const deviceInfo = { apiAvailable, sdkApiVersion: API_VERSION, sdkMinorApiVersion: 0, sdkPatchApiVersion: 0 };
