// Checks the broker's imports against the diagram in docs/architecture.md: a module imports only from lower rows.
import fs from 'node:fs';
import path from 'node:path';

const root = path.resolve(import.meta.dirname, '..');
const sourceDirectory = `${root}/runtime/broker/src`;

const diagram = /<!-- layers -->\n```text\n([^]*?)```/.exec(fs.readFileSync(`${root}/docs/architecture.md`, 'utf8'))[1];
const rows = Array.from(diagram.matchAll(/│([\w ]+)│/g), ([, names]) => names.trim().split(/ +/));
const rowIndexes = new Map(rows.flatMap((names, index) => names.map((name) => [name, index])));

/** The first segment of every path that starts at the crate's root. `depth` is the file's distance from that root. */
function listImportedModules(source, depth) {
  const code = source.replaceAll(/\/\/.*/g, '');
  const paths = code.matchAll(new RegExp(String.raw`\b(?:crate::|(?:super::){${depth}})(\w+|\{[^;]*\})`, 'g'));
  return Array.from(paths).flatMap(([, names]) => names.match(/(?<!::)\b\w+/g).filter((name) => rowIndexes.has(name)));
}

const errors = [];
const undiscoveredModules = new Set(rowIndexes.keys());
for (const file of fs.globSync('**/*.rs', { cwd: sourceDirectory }).filter((name) => name !== 'main.rs')) {
  const segments = file.replace(/(\/mod)?\.rs$/, '').split('/');
  const [module] = segments;
  undiscoveredModules.delete(module);
  if (!rowIndexes.has(module)) errors.push(`${file}: module ${module} is not in the diagram`);
  for (const imported of listImportedModules(fs.readFileSync(`${sourceDirectory}/${file}`, 'utf8'), segments.length)) {
    if (imported !== module && rowIndexes.get(imported) <= rowIndexes.get(module))
      errors.push(`${file}: ${module} imports ${imported}, which is not in a lower row`);
  }
}
for (const module of undiscoveredModules) errors.push(`module ${module} is in the diagram, but does not exist`);

for (const error of new Set(errors)) console.error(`docs/architecture.md: ${error}`);
process.exitCode = errors.length > 0 ? 1 : 0;
