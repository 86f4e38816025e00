import { describe, expect, it } from '@ohos/hypium';
// Calls the agent as an assistant does. This import exists only on Linux.
import { agentManager } from 'abilitykit';

export default function testsuite(): void {
  describe('Agent', () => {
    it('repeats a message', 0, async () => {
      const want = { bundleName: '%bundle%', abilityName: 'Agent' };
      const task = await agentManager.sendAgentMessage(want, '%name%', 'hello');
      expect(task.text).assertEqual('You said: hello');
    });
  });
}
