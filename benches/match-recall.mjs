// match-recall DIR [MODEL...]: recall and latency of skillManager.match, with the models that are named, if any.
// DIR holds tools.json (name → description) and queries.jsonl ({query, tool} a line), as the ToolE data set of the
// MetaTool benchmark can be laid out.
import fs from 'node:fs';

import { ak, akJson, createTempDirectory, kit, writeFiles } from '../tests/node/support/fixture.mjs';

const [dataDirectory, ...models] = process.argv.slice(2);
const readLines = (file) =>
  fs
    .readFileSync(file, 'utf8')
    .split('\n')
    .filter((line) => line && !line.startsWith('#'));
const toKebabCase = (name) =>
  name
    .replace(/([a-z\d])([A-Z])/g, '$1-$2')
    .toLowerCase()
    .match(/[a-z\d]+/g)
    .join('-');

/** `skills` has a name and a description for each. They are the only ones installed while `measure` runs. */
async function measureWithSkills(skills, measure) {
  const createFile = ([name, description]) => [
    `${name}/SKILL.md`,
    `---\nname: "${name}"\ndescription: ${JSON.stringify(description)}\n---\n`,
  ];
  const { bundleName } = akJson([
    'install',
    writeFiles(createTempDirectory(), Object.fromEntries(skills.map(createFile))),
  ]);
  await measure();
  ak(['uninstall', bundleName]);
}

/** `queries` has a sentence and the name of its skill for each. */
async function printRecall(label, queries) {
  const ranks = [];
  for (const [text, name] of queries)
    ranks.push((await kit.skillManager.match(text, { limit: 10 })).findIndex(({ skillName }) => skillName === name));
  const formatRecall = (limit) =>
    `recall@${limit} ${(ranks.filter((rank) => rank >= 0 && rank < limit).length / ranks.length).toFixed(3)}`;
  console.log(label.padEnd(36), ...[1, 5, 10].map(formatRecall));
}

async function printEmptyCount(label, sentences) {
  const results = await Promise.all(sentences.map((text) => kit.skillManager.match(text)));
  console.log(label.padEnd(36), `${results.filter(({ length }) => length === 0).length} of ${results.length} empty`);
}

if (models.length > 0) ak(['model', 'install', ...models]);

const tools = Object.entries(JSON.parse(fs.readFileSync(`${dataDirectory}/tools.json`, 'utf8'))).map(
  ([name, description]) => [toKebabCase(name), description],
);
const toolQueries = readLines(`${dataDirectory}/queries.jsonl`)
  .map((line) => JSON.parse(line))
  .map(({ query, tool }) => [query, toKebabCase(tool)]);
const { tuning, heldOut } = Object.groupBy(toolQueries, (_, index) => (index % 10 < 7 ? 'tuning' : 'heldOut'));
await measureWithSkills(tools, async () => {
  await printRecall('ToolE, tuning queries', tuning);
  await printRecall('ToolE, held-out queries', heldOut);
});

const LANGUAGES = ['English', 'Chinese'];
const rows = readLines(`${import.meta.dirname}/data/bilingual-skills.tsv`).map((line) => line.split('\t'));
for (const [skillOffset, skillLanguage] of LANGUAGES.entries()) {
  await measureWithSkills(
    rows.map((row) => [row[0], row[1 + skillOffset]]),
    async () => {
      for (const [offset, language] of LANGUAGES.entries()) {
        const queries = rows.flatMap((row) => [3, 5].map((column) => [row[column + offset], row[0]]));
        await printRecall(`${language} requests, ${skillLanguage} skills`, queries);
      }
      const unrelated = readLines(`${import.meta.dirname}/data/unrelated-sentences.txt`);
      await printEmptyCount(`Unrelated requests, ${skillLanguage} skills`, unrelated);
    },
  );
}

const manySkills = Array.from({ length: 1000 }, (_, index) => tools[index % tools.length]);
await measureWithSkills(
  manySkills.map(([name, description], index) => [`${name}-${index}`, description]),
  async () => {
    const times = [];
    for (const [text] of toolQueries) {
      const start = performance.now();
      await kit.skillManager.match(text);
      times.push(performance.now() - start);
    }
    const sorted = times.toSorted((left, right) => left - right);
    const [first, median, p99] = [times[0], ...[0.5, 0.99].map((share) => sorted[Math.floor(share * sorted.length)])];
    console.log(`1,000 skills: first ${first.toFixed(0)} ms, median ${median.toFixed(2)} ms, p99 ${p99.toFixed(2)} ms`);
  },
);
