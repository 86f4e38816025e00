// Writes app projects for the tests, and talks to their agents.
import fs from 'node:fs';

import { ak, akJson, createTempDirectory, waitUntil, kit, getToolPath, writeFiles } from './fixture.mjs';

const probe = fs.readFileSync(new URL('probe.mjs', import.meta.url), 'utf8');
const service = fs.readFileSync(new URL('service.mjs', import.meta.url), 'utf8');

/** The same agent and service for each kind of entry file. */
export const RUNTIMES = {
  node: { agent: 'agent.mjs', service: 'service.mjs', files: () => ({ 'agent.mjs': probe, 'service.mjs': service }) },
  arkts: { agent: 'agent.ets', service: 'service.ets', files: () => ({ 'agent.ets': probe, 'service.ets': service }) },
  c: { agent: 'host', service: 'host', files: () => ({ host: fs.readFileSync(getToolPath('host')) }) },
};

export function createCard(agentId, more = {}) {
  return {
    agentId,
    name: agentId,
    description: 'A test agent',
    version: '1.0.0',
    category: 'test',
    iconUrl: 'icon.png',
    defaultInputModes: ['text/plain'],
    defaultOutputModes: ['text/plain'],
    skills: [{ id: 'one', name: 'One', description: 'Does one thing', tags: ['test'] }],
    ...more,
  };
}

export const createApiCard = (bundleName, agentId, more) =>
  createCard(agentId, { appInfo: { bundleName, abilityName: 'Agent' }, ...more });
export const requestPermissions = (...names) => names.map((name) => ({ name: `ohos.permission.${name}` }));

/** An app with the abilities `Agent` and `Service`. `files` are relative to `entry/src/main`. */
export function writeProject(
  bundleName,
  {
    runtime = 'c',
    cards = [createCard('probe')],
    requests = [],
    ability,
    module,
    files,
    at = createTempDirectory('app'),
  } = {},
) {
  const { agent, service, files: entries } = RUNTIMES[runtime];
  const metadata = [{ name: 'ohos.extension.agent', resource: '$profile:cards' }];
  const extensionAbilities = [
    { name: 'Agent', type: 'agent', srcEntry: agent, exported: true, metadata, ...ability },
    { name: 'Service', type: 'service', srcEntry: service, exported: true, ...ability },
  ];
  writeFiles(at, { 'AppScope/app.json5': { app: { bundleName, versionCode: 1 } } });
  writeFiles(`${at}/entry/src/main`, {
    'module.json5': {
      module: {
        name: 'entry',
        deviceTypes: ['2in1'],
        requestPermissions: requestPermissions(...requests),
        extensionAbilities,
        ...module,
      },
    },
    'resources/base/profile/cards.json': { agentCards: cards },
    ...entries(),
    ...files,
  });
  return at;
}

export function install(bundleName, options = {}, ...flags) {
  return akJson(['install', writeProject(bundleName, options), ...flags], { env: options.env });
}

/** An app with one skill for each key of `scripts`, which holds the body of its class or a whole file. */
export function writeSkillProject(
  bundleName,
  scripts,
  { profile, module, files, requests = [], at = createTempDirectory('skills') } = {},
) {
  const skillProfiles = Object.keys(scripts).map((name) => ({
    name,
    srcEntries: [`../../skills/${name}/scripts/Main.ets`],
    visibility: 'public',
    ...profile,
  }));
  writeFiles(at, {
    'AppScope/app.json5': { app: { bundleName, versionCode: 7 } },
    'entry/src/main/module.json5': {
      module: { name: 'entry', requestPermissions: requestPermissions(...requests), skillProfiles, ...module },
    },
  });
  for (const [name, script] of Object.entries(scripts)) {
    writeFiles(`${at}/entry/skills/${name}`, {
      'SKILL.md': `---\nname: ${name}\ndescription: A test skill\n---\n`,
      'scripts/Main.ets': script,
    });
  }
  return writeFiles(at, files ?? {});
}

/** A script whose functions are given as `name: body`. What a body returns becomes `result.value`. */
export function createScript(functions, imports = '') {
  const method = ([name, body]) => `
  async ${name}(info: scriptManager.ArkTSScriptInfo, ...argv: string[]): Promise<void> {
    const value = await (async () => { ${body} })();
    await scriptManager.completeArkTSScriptInApp(info.context, info.requestCode, { code: 0, result: { value } });
  }`;
  return `import { scriptManager } from '@kit.AbilityKit';\n${imports}
    const failure = async (work: Function) => { try { await work(); } catch (error) { return [error.code, error.message]; } };
    export default class Main {${Object.entries(functions).map(method).join('')}\n}`;
}

export async function callSkill(skillName, functionName, more) {
  return (await kit.skillManager.execute({ skillName, functionName, ...more })).result.value;
}

/** A connection that keeps what it hears. */
export async function connect(bundleName, agentId = 'probe', more = {}) {
  const link = { messages: [], auths: [], disconnects: 0 };
  link.callback = {
    onData: (text) => link.messages.push(text),
    onAuth: (text) => link.auths.push(text),
    onDisconnect: () => link.disconnects++,
  };
  link.proxy = await kit.agentManager.connectAgentExtensionAbility(
    { bundleName, abilityName: 'Agent', ...more },
    agentId,
    link.callback,
  );
  link.ask = async (text) => {
    link.proxy.sendData(text);
    await waitUntil(() => link.messages.length > 0 || link.disconnects > 0);
    return link.messages.shift();
  };
  /** Runs the body of an async function inside a script agent. */
  link.evaluate = async (body) => JSON.parse(await link.ask(`!eval ${body}`));
  link.close = () => kit.agentManager.disconnectAgentExtensionAbility(link.proxy);
  return link;
}

export function connectService(bundleName, more = {}) {
  const link = { disconnects: [] };
  return new Promise((resolve, reject) => {
    link.id = kit.agentManager.connectServiceExtensionAbility(
      kit.getContext(),
      { bundleName, abilityName: 'Service', ...more },
      {
        onConnect: (element, remote) => resolve(Object.assign(link, { element, remote })),
        onDisconnect: (element) => link.disconnects.push(element),
        onFailed: (code, detail) => reject(Object.assign(new Error(detail), { code })),
      },
    );
    link.close = () => kit.agentManager.disconnectServiceExtensionAbility(kit.getContext(), link.id);
    link.request = (code, fill = () => {}, flags = 0) => {
      const data = kit.rpc.MessageSequence.create();
      fill(data);
      return link.remote.sendMessageRequest(
        code,
        data,
        kit.rpc.MessageSequence.create(),
        new kit.rpc.MessageOption(flags),
      );
    };
  });
}

export const readLog = (bundleName) => ak(['logs', bundleName]).stdout.split('\n').filter(Boolean);
export const listHosts = (bundleName) => akJson(['ps']).hosts.filter((host) => host.bundleName === bundleName);
