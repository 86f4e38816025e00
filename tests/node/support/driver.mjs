// Makes one agentManager call for each line of input, and prints its code, as tests/c/tools/driver.c does.
import readline from 'node:readline';

import { agentManager, getContext } from 'abilitykit';

const proxies = [];
const services = [];
const want = (bundleName, abilityName, parameters) => ({
  bundleName,
  abilityName,
  parameters: parameters ? JSON.parse(parameters) : undefined,
});

const operations = {
  all: () => agentManager.getAllAgentCards(),
  ofBundle: (bundle) => agentManager.getAgentCardsByBundleName(bundle),
  one: (bundle, id) => agentManager.getAgentCardByAgentId(bundle, id),
  register: (card) => agentManager.registerAgentCard(JSON.parse(card)),
  update: (card) => agentManager.updateAgentCard(JSON.parse(card)),
  delete: (bundle, id) => agentManager.deleteAgentCard(bundle, id),
  complete: (id) => agentManager.notifyLowCodeAgentComplete(id),
  disconnect: (index) => agentManager.disconnectAgentExtensionAbility(proxies[index]),
  send: (index, text) => proxies[index].sendData(text),
  connect: async (bundle, ability, id, parameters) =>
    proxies.push(
      await agentManager.connectAgentExtensionAbility(want(bundle, ability, parameters), id, { onData() {} }),
    ),
  connectService: (bundle, ability, _, parameters) =>
    new Promise((onConnect, reject) => {
      const callback = { onConnect, onFailed: (code) => reject({ code }) };
      services.push(
        agentManager.connectServiceExtensionAbility(getContext(), want(bundle, ability, parameters), callback),
      );
    }),
  disconnectService: (index) => agentManager.disconnectServiceExtensionAbility(getContext(), services[index] ?? 0),
};

for await (const line of readline.createInterface({ input: process.stdin })) {
  const [operation, ...fields] = line.split('\t');
  console.log(
    await (async () => operations[operation](...fields))().then(
      () => 0,
      (error) => error.code,
    ),
  );
}
process.exit();
