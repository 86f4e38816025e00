import { AgentExtensionAbility, common, Want } from '@kit.AbilityKit';

export default class Agent extends AgentExtensionAbility {
  onConnect(want: Want, proxy: common.AgentHostProxy): void {
    if (want.action === 'refuse') proxy.close('as requested');
  }
}
