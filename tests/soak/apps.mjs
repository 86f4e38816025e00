// The apps that the clients call: an echo agent for each kind of host, and a skill.
import fs from 'node:fs';

import { install, createScript, writeSkillProject } from '../node/support/apps.mjs';
import { ak, root } from '../node/support/fixture.mjs';

const ECHO = `import { AgentExtensionAbility } from '@kit.AbilityKit';
  export default class extends AgentExtensionAbility { onData(proxy, text) { proxy.sendData(text); } }`;

export function installApps(env) {
  const entries = {
    c: ['echo', fs.readFileSync(`${root}/examples/echo/entry/src/main/c/agent`)],
    arkts: ['echo.ets', ECHO],
    node: ['echo.mjs', ECHO],
  };
  for (const [kind, [srcEntry, content]] of Object.entries(entries)) {
    install(`com.soak.${kind}`, { env, runtime: 'arkts', ability: { srcEntry }, files: { [srcEntry]: content } });
  }
  ak(['install', writeSkillProject('com.soak.skill', { mirror: createScript({ repeat: 'return argv[0]' }) })], { env });
}
