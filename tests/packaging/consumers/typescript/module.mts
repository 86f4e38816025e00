import kit, { AgentExtensionAbility, agentManager, cliManager, skillManager, type Want, type common } from 'abilitykit';

export class Echo extends AgentExtensionAbility {
  override onData(proxy: common.AgentHostProxy, data: string): void {
    proxy.sendData(data);
  }
}

const want: Want = { bundleName: 'com.example.echo', abilityName: 'Echo' };
const proxy = await agentManager.connectAgentExtensionAbility(want, 'echo', {
  onData: (text) => text.trim(),
  onAuth: (text) => text.trim(),
});
export const exitCode: number | undefined = (await kit.cliManager.execCmd('true', { timeout: 5 })).result?.exitCode;
export const code: number = (await skillManager.execute({ skillName: 'weather', functionName: 'getToday' })).code;

// Each of these would pass if the types had decayed to `any`.
// @ts-expect-error a message is a string
proxy.sendData(1);
// @ts-expect-error there is no such option
await cliManager.execCmd('true', { timeOutSeconds: 5 });
// @ts-expect-error a call names a function
await skillManager.execute({ skillName: 'weather' });
