// Generates a tiny Model2Vec model. As a program, it writes one to the directory that its argument names.
import fs from 'node:fs';

/** The words of one topic have the same vector, which is orthogonal to those of the other topics. */
const TOPICS = [
  // With the letters, a nonsense word has tokens that resemble a topic by chance.
  ['weather', 'umbrella', '天气', '雨伞', 'x', 'q', 'z'],
  ['music', 'jazz', '音乐', '爵士'],
  ['train', 'railway', '火车'],
  ['volcano', '火山'],
];
const ARRAY_TYPES = { F32: Float32Array, F16: Float16Array, I8: Int8Array };

function encodeSafetensors(header, data) {
  const json = Buffer.from(JSON.stringify(header));
  return Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(json.length)).buffer), json, Buffer.from(data.buffer)]);
}

/** Returns the content of each file, by name. */
export function createModelFiles({ algorithm = 'Unigram', dtype = 'F32', isEnglishOnly = false, value = 3 } = {}) {
  const topicIndexes = new Map();
  for (const [index, words] of TOPICS.entries()) {
    for (const word of words.filter((text) => !isEnglishOnly || /^\w+$/.test(text))) {
      const isChinese = !/^\w+$/.test(word);
      const unigramForms = isChinese ? [word] : [`▁${word}`, word];
      const wordPieceForms = isChinese ? [word.at(-1)] : [word, `##${word}`];
      for (const token of algorithm === 'Unigram' ? unigramForms : wordPieceForms)
        topicIndexes.getOrInsert(token, index);
    }
  }
  const tokens = [...topicIndexes.keys()];
  const vocab =
    algorithm === 'Unigram'
      ? tokens.map((token) => [token, -5])
      : Object.fromEntries(tokens.map((token, row) => [token, row]));
  const data = new ARRAY_TYPES[dtype](tokens.length * TOPICS.length);
  for (const [row, token] of tokens.entries()) data[row * TOPICS.length + topicIndexes.get(token)] = value;
  const embeddings = { dtype, shape: [tokens.length, TOPICS.length], data_offsets: [0, data.byteLength] };
  return {
    'config.json': Buffer.from(JSON.stringify({ model_type: 'model2vec' })),
    'tokenizer.json': Buffer.from(JSON.stringify({ model: { type: algorithm, vocab } })),
    'model.safetensors': encodeSafetensors({ embeddings }, data),
  };
}

if (import.meta.main) {
  fs.mkdirSync(process.argv[2]);
  for (const [name, content] of Object.entries(createModelFiles()))
    fs.writeFileSync(`${process.argv[2]}/${name}`, content);
}
