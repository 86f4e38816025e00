// `abilitykit test`, from its start to its exit, with its temporary broker.
import assert from 'node:assert/strict';

import { akJson } from '../../tests/node/support/fixture.mjs';
import { createTestFile, writeTestProject } from '../../tests/node/support/hypium.mjs';
import { createNodeContender, isRowSelected, recordRow } from '../support/measure.mjs';

const FILE_COUNT = 20;
const TESTS_PER_FILE = 25;
const RUN_COUNT = 11;
const ROW_NAME = `abilitykit test with ${FILE_COUNT * TESTS_PER_FILE} unit tests, start to exit`;

const listIndexes = (length) => Array.from({ length }, (_, index) => index);

function createSuiteFile(fileIndex) {
  const declareTest = (index) => `it('test${index}', 0, () => {
    const values: number[] = [${index}, 2, 1].sort((left, right) => left - right);
    expect(values.length).assertEqual(3);
    expect(values).assertContain(${index});
  });`;
  return createTestFile(
    `describe('Suite${fileIndex}', () => {\n${listIndexes(TESTS_PER_FILE).map(declareTest).join('\n')}\n});`,
  );
}

export default async function measureTestCommand() {
  if (!isRowSelected(ROW_NAME)) return;
  const indexes = listIndexes(FILE_COUNT);
  const project = writeTestProject(indexes.map((index) => `suite${index}();`).join('\n'), {
    imports: indexes.map((index) => `import suite${index} from './Suite${index}.test';`).join(' '),
    files: Object.fromEntries(
      indexes.map((index) => [`entry/src/test/Suite${index}.test.ets`, createSuiteFile(index)]),
    ),
  });
  const runTests = () => assert.equal(akJson(['test', project]).passed, FILE_COUNT * TESTS_PER_FILE);
  const { samples } = await createNodeContender(RUN_COUNT, runTests)();
  const medianUs = samples.sort((left, right) => left - right)[Math.floor(RUN_COUNT / 2)];
  recordRow({ group: 'broker', name: ROW_NAME, value: medianUs / 1000, unit: 'ms' });
}
