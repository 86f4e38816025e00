// A command, an agent and a skill, through the installed package.
import { agentManager, cliManager, skillManager } from 'abilitykit';

const { result } = await cliManager.execCmd('echo $((6 * 7))');
console.log(`command: ${result.outputText.trim()}`);

const want = { bundleName: 'com.example.my_agent', abilityName: 'Agent' };
const task = await agentManager.sendAgentMessage(want, 'my-agent', 'hello');
console.log(`agent: ${task.text}`);

const outcome = await skillManager.execute({ skillName: 'my-skill', functionName: 'greet', args: ['Ada'] });
console.log(`skill: ${outcome.result.data.greeting}`);
