// Turns the results into the generated sections of docs/speed.md and README.md, and into docs/speed.svg.
import fs from 'node:fs';

export const UNDER_LOAD_SUFFIX = ', under load';
/** Unconfined primitives and abilitykit itself, which the chart omits. */
const BASELINES = /vfork|pipe|socket pair|bare|small process/;

const METHOD = `
- abilitykit and the alternatives are interleaved within one run. Absolute times drift between runs, those of large
  payloads by up to three times, so compare the ratios.
- A ratio is the other's median divided by abilitykit's: above 1, abilitykit is faster. \`vfork\`, a pipe, a socket pair
  and bare NATS are baselines, with no confinement and no validation.
- abilitykit always runs under the default confinement, at level \`full\`, with credentials in the home directory to hide.
- nono uses Landlock and seccomp, and no namespaces. It is called in process from Python (\`nono-py\`), with the system
  readable, the project writable and the network blocked.
- The command is \`sh -c true\`, with its output captured, and the same policy and \`workDir\` unless the row says
  otherwise. A new \`workDir\` is an empty directory that was created beforehand.
- An A2A message is a blocking \`SendMessage\`, which an agent answers with one artifact. Every server gets it from the
  same client, a keep-alive socket in C. The bare HTTP server writes a constant response, so its time is that client's
  and the kernel's, and is part of the other two.
- Calls are back to back unless the row says "20 ms apart".
- CPU is the busy time of all processors, per call. It is omitted where a run is too short to measure it.
- A time for the command line is that of the whole process, started with \`vfork\`.
- "Under load" means 10,000 cards in the store and 1,000 open connections.`;

const formatNumber = (value) =>
  Number(value.toPrecision(value < 10 ? 2 : 3)).toLocaleString('en', { maximumFractionDigits: 3 });
const formatTime = (us) => (us == null ? '' : us < 1000 ? `${formatNumber(us)} µs` : `${formatNumber(us / 1000)} ms`);
const formatTable = (header, rows) =>
  [header, header.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');

/** A row that was also measured under load gets that median as a column. */
function formatComparisonTable(rows) {
  const findRow = (rowName) => rows.find(({ name }) => name === rowName);
  const isRepetition = ({ name }) => name.endsWith(UNDER_LOAD_SUFFIX) && findRow(name.replace(UNDER_LOAD_SUFFIX, ''));
  const formatRow = ({ name, times, ratios }) => {
    const { p50, p99, cpu } = times.abilitykit;
    const p50UnderLoad = findRow(`${name}${UNDER_LOAD_SUFFIX}`)?.times.abilitykit.p50;
    const ownCells = [name, ...[p50, p99, cpu, p50UnderLoad].map(formatTime)];
    return Object.entries(ratios).map(([alternative, ratio], index) => [
      ...ownCells.map((cell) => (index === 0 ? cell : '')),
      alternative,
      formatTime(times[alternative].p50),
      `**${formatNumber(ratio)}×**`,
    ]);
  };
  return formatTable(
    ['Work', 'p50', 'p99', 'CPU', 'p50 under load', 'Against', 'Its p50', 'Ratio'],
    rows.filter((row) => !isRepetition(row)).flatMap(formatRow),
  );
}

function formatOperationTable(rows) {
  const interfaces = ['C', 'Node', 'command line', 'MCP'];
  const formatCell = (times) =>
    times ? [times.p50, times.p99, times.cpu].map((us) => formatTime(us) || '–').join(' / ') : '';
  return formatTable(
    ['p50 / p99 / CPU', ...interfaces],
    rows.map(({ name, times }) => [name, ...interfaces.map((key) => formatCell(times[key]))]),
  );
}

const formatValueTable = (header, rows) =>
  formatTable(
    ['', header],
    rows.map(({ name, value, unit }) => [name, `${formatNumber(value)} ${unit}`]),
  );

/** One bar for each row, against its fastest alternative, on a logarithmic scale. */
function drawChart(rows) {
  const bars = rows
    .filter(({ name }) => !name.endsWith(UNDER_LOAD_SUFFIX))
    .flatMap(({ name, ratios }) =>
      Object.entries(ratios)
        .filter(([alternative]) => !BASELINES.test(alternative))
        .map(([alternative, ratio]) => ({ label: `${name}, against ${alternative}`, ratio }))
        .toSorted((left, right) => left.ratio - right.ratio)
        .slice(0, 1),
    );
  const [labelWidth, barSpacing] = [430, 24];
  const height = barSpacing * bars.length + 60;
  const getX = (ratio) => Math.round(labelWidth + 130 + 120 * Math.log10(ratio));
  const drawGridLine = (ratio) =>
    `<path d="M${getX(ratio)} 30V${height - 26}" stroke="#bbb"/>` +
    `<text x="${getX(ratio)}" y="${height - 10}" text-anchor="middle">${ratio}×</text>`;
  const drawBar = ({ label, ratio }, index) => {
    const [y, left, right] = [34 + barSpacing * index, getX(Math.min(1, ratio)), getX(Math.max(1, ratio))];
    return (
      `<text x="${labelWidth}" y="${y + 12}" text-anchor="end">${label}</text>` +
      `<rect x="${left}" y="${y}" width="${right - left}" height="16" fill="#2b6cb0"/>` +
      `<text x="${right + 6}" y="${y + 12}">${formatNumber(ratio)}×</text>`
    );
  };
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="900" height="${height}" font-family="sans-serif" font-size="12">`,
    '<rect width="100%" height="100%" fill="white"/>',
    '<text x="10" y="20" font-weight="bold">Speed relative to the fastest measured alternative (medians)</text>',
    ...[1, 10, 100].map(drawGridLine),
    ...bars.map(drawBar),
    '</svg>\n',
  ].join('\n');
}

function formatHeadlineTable(rows) {
  const selection = [
    ['Command from C', 'nono'],
    ['Command from C, first in a new workDir', 'nono'],
    ['Command from Node', 'sandbox-runtime'],
    ['Round trip of 64 B from C, 20 ms apart', 'dbus-broker'],
    ['Skill, host start to first result', 'MCP SDK server'],
  ];
  const formatRow = ([name, alternative]) => {
    const { times, ratios } = rows.find((row) => row.name === name);
    return [name, formatTime(times.abilitykit.p50), `${formatNumber(ratios[alternative])}× as fast as ${alternative}`];
  };
  return formatTable(['Always confined', 'Median', '[Same run](docs/speed.md)'], selection.map(formatRow));
}

/** Replaces each `<!-- NAME -->` … `<!-- end -->` section. */
export function writeDocs({ machine, results }) {
  const selectGroup = (group) => results.filter((row) => row.group === group);
  const sections = {
    headline: formatHeadlineTable(results),
    machine: `Measured on ${machine}.`,
    method: METHOD.trim(),
    peers: formatComparisonTable(selectGroup('peers')),
    sizes: formatValueTable('Size', selectGroup('sizes')),
    broker: formatValueTable('Result', selectGroup('broker')),
    operations: formatOperationTable(selectGroup('operations')),
  };
  const fillSection = (_, name) => `<!-- ${name} -->\n${sections[name]}\n<!-- end -->`;
  for (const path of ['../README.md', '../docs/speed.md']) {
    const file = new URL(path, import.meta.url);
    fs.writeFileSync(file, fs.readFileSync(file, 'utf8').replace(/<!-- (\w+) -->[^]*?<!-- end -->/g, fillSection));
  }
  fs.writeFileSync(new URL('../docs/speed.svg', import.meta.url), drawChart(selectGroup('peers')));
}
