// The types that OpenHarmony exports as `common`.

export type * from './agentTypes';
export type { CliToolEvent, ToolEventCallback } from './cliManager';
export type {
  AgentExtensionContext,
  Context,
  Context as ApplicationContext,
  ExtensionContext,
  ExtensionContext as ServiceExtensionContext,
  UIAbilityContext,
} from './context';
