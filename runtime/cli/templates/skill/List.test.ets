import { describe, expect, it } from '@ohos/hypium';
// Calls the skill as an assistant does. This import exists only on Linux.
import { skillManager } from 'abilitykit';

export default function testsuite(): void {
  describe('greet', () => {
    it('greets by name', 0, async () => {
      const outcome = await skillManager.execute({ skillName: '%name%', functionName: 'greet', args: ['Ada'] });
      expect(outcome.result.data.greeting).assertEqual('Hello, Ada!');
    });

    it('rejects an empty name', 0, async () => {
      const outcome = await skillManager.execute({ skillName: '%name%', functionName: 'greet', args: [''] });
      expect(outcome.result.errCode).assertEqual('ERR_INVALID_PARAMS');
    });
  });
}
