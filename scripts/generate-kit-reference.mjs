// Writes runtime/script/reference from OpenHarmony's API declarations: the values of their constants and enums,
// and the method names of the classes that the engine implements.
// Usage: node scripts/generate-kit-reference.mjs CHECKOUT_OF_interface_sdk-js
import fs from 'node:fs';
import path from 'node:path';

import { parseSync } from 'oxc-parser';

const sdkDirectory = path.resolve(process.argv[2]);
const outputDirectory = new URL('../runtime/script/reference/', import.meta.url);

/** The files that declare what the engine implements, under `api`. */
const IMPLEMENTED_FILES =
  `@ohos.buffer @ohos.data.preferences @ohos.data.relationalStore @ohos.events.emitter @ohos.file.fileuri
  @ohos.file.fs @ohos.file.hash @ohos.net.http @ohos.process @ohos.rpc @ohos.security.cryptoFramework @ohos.taskpool @ohos.url
  @ohos.util @ohos.util.ArrayList @ohos.util.HashMap @ohos.util.HashSet @ohos.util.List @ohos.util.stream
  @internal/component/ets/common_ts_ets_api @internal/ets/global application/ApplicationContext application/Context
  application/EventHub application/UIAbilityContext`.split(/\s+/);
/** The engine's class that has the methods of each of these. */
const CLASS_ALIASES = {
  ApplicationContext: 'LiveContext',
  Context: 'LiveContext',
  UIAbilityContext: 'LiveContext',
  Readable: 'ReadStream',
  Writable: 'WriteStream',
};
/** Callers look these up to see whether an object has them. */
const OPTIONAL_METHOD_PATTERN = /^(?:on[A-Z]|toJSON$)/;

const programs = new Map();

/** The public top-level statements of a declaration file, which is named without its extension. */
function readStatements(stem) {
  const file = ['.d.ts', '.d.ets'].map((extension) => stem + extension).find(fs.existsSync);
  if (!file) return [];
  if (!programs.has(file)) {
    // A JSDoc comment decides whether the declaration after it is public, and the last of several is the newest.
    const markSystemApi = (comments) =>
      comments.slice(comments.lastIndexOf('/**')).includes('@systemapi') ? '/*!*/' : '';
    const text = fs.readFileSync(file, 'utf8').replace(/^(?:[ \t]*\/\*\*[^]*?\*\/\s*)+/gm, markSystemApi);
    const { program, comments } = parseSync(
      'declarations.d.ts',
      text.replace(/^\s*@\w+(?:\(.*\))?$/gm, '').replace(/\bstruct(?= \w+)/g, 'class'),
    );
    if (program.body.length === 0) console.error(`${file} cannot be parsed, and is left out`);
    const systemOffsets = new Set(comments.filter(({ value }) => value === '!').map(({ end }) => end));
    const dropSystemApi = (statements) =>
      statements.filter((statement) => {
        const block = unwrapExport(statement).body;
        if (block?.type === 'TSModuleBlock') block.body = dropSystemApi(block.body);
        return !systemOffsets.has(statement.start);
      });
    programs.set(file, dropSystemApi(program.body));
  }
  return programs.get(file);
}

const getModuleStem = (module) => path.join(sdkDirectory, module.startsWith('@arkts.') ? 'arkts' : 'api', module);
const getName = (node) => node?.name ?? node?.value;
const unwrapExport = (statement) => statement.declaration ?? statement;

const OPERATORS = {
  '|': (left, right) => left | right,
  '<<': (left, right) => left << right,
  '+': (left, right) => left + right,
  '*': (left, right) => left * right,
};

/** `undefined` if `node` is not a constant in `scope`. */
function evaluateConstant(node, scope) {
  const evaluateChild = (child) => evaluateConstant(child, scope);
  if (node?.type === 'Literal') return typeof node.value === 'bigint' ? undefined : node.value;
  if (node?.type === 'Identifier') return scope[node.name];
  if (node?.type === 'MemberExpression') return evaluateChild(node.object)?.[getName(node.property)];
  if (node?.type === 'ParenthesizedExpression') return evaluateChild(node.expression);
  let value;
  if (node?.type === 'UnaryExpression' && node.operator === '-') value = -evaluateChild(node.argument);
  if (node?.type === 'BinaryExpression') {
    const operands = [node.left, node.right].map(evaluateChild);
    if (!operands.includes(undefined)) value = OPERATORS[node.operator]?.(...operands);
  }
  return Number.isNaN(value) ? undefined : value;
}

function evaluateEnum({ body }, scope) {
  const values = {};
  let nextValue = 0;
  for (const { id, initializer } of body.members) {
    const value = initializer ? evaluateConstant(initializer, { ...scope, ...values }) : nextValue;
    if (value !== undefined) values[getName(id)] = value;
    nextValue = typeof value === 'number' ? value + 1 : undefined;
  }
  return values;
}

/** The enums and literal constants that `statements` declare, with those of namespaces nested. */
function collectConstants(statements) {
  const constants = {};
  const addGroup = (name, group) =>
    Object.keys(group).length > 0 && (constants[name] = { ...constants[name], ...group });
  for (const node of statements.map(unwrapExport)) {
    if (node.type === 'TSEnumDeclaration') addGroup(node.id.name, evaluateEnum(node, constants));
    if (node.type === 'TSModuleDeclaration') addGroup(node.id.name, collectConstants(node.body?.body ?? []));
    for (const { id, init } of node.type === 'VariableDeclaration' ? node.declarations : []) {
      const value = evaluateConstant(init ?? id.typeAnnotation?.typeAnnotation.literal, constants);
      if (value !== undefined) constants[id.name] = value;
    }
  }
  return constants;
}

/** By local name, the module and the export that `statements` import. */
function listImports(statements) {
  const entries = statements
    .filter(({ type }) => type === 'ImportDeclaration')
    .flatMap(({ source, specifiers }) =>
      specifiers.map(({ local, imported }) => [local.name, [source.value, getName(imported) ?? 'default']]),
    );
  return new Map(entries);
}

/** The constants of the export `name`, following re-exports. */
function findExportedConstants(stem, name) {
  const statements = readStatements(stem);
  const followImport = (source, imported) => findExportedConstants(path.resolve(path.dirname(stem), source), imported);
  let localName = name;
  for (const { type, declaration, specifiers, source } of statements) {
    if (type === 'ExportDefaultDeclaration' && name === 'default') localName = getName(declaration.id ?? declaration);
    const specifier =
      type === 'ExportNamedDeclaration' && specifiers.find(({ exported }) => getName(exported) === name);
    if (specifier && source) return followImport(source.value, getName(specifier.local));
    if (specifier) localName = getName(specifier.local);
  }
  const imported = listImports(statements).get(localName);
  return imported ? followImport(...imported) : collectConstants(statements)[localName];
}

/** Each kit's members, as `[module, export]`, and each module's constants by export. */
function collectModules() {
  const modules = {};
  for (const file of fs.readdirSync(`${sdkDirectory}/kits`).filter((name) => /^@kit\.\w+\.d\.ts$/.test(name))) {
    const kit = file.slice(0, -'.d.ts'.length);
    for (const [name, [module, exportName]] of listImports(readStatements(`${sdkDirectory}/kits/${kit}`))) {
      const constants = findExportedConstants(getModuleStem(module), exportName);
      if (constants !== undefined) (modules[module] ??= {})[exportName] = constants;
      if (exportName === 'default') (modules[kit] ??= {})[name] = [module];
      else if (constants !== undefined) (modules[kit] ??= {})[name] = [module, exportName];
    }
  }
  return modules;
}

/** ArkUI's enums, classes and functions. An enum's implicit values differ from a device's, so they are left out. */
function collectGlobals() {
  const directory = getModuleStem('@internal/component/ets');
  // Each declaration is parsed apart, because one with a syntax error would hide the rest of its file.
  const entries = fs
    .globSync(`${directory}/*.d.ts`)
    .sort()
    .flatMap((file) => fs.readFileSync(file, 'utf8').split(/^(?=declare )/m))
    .flatMap((text) => parseSync('declaration.d.ts', text).program.body)
    .filter(({ type }) => ['TSEnumDeclaration', 'ClassDeclaration', 'TSDeclareFunction'].includes(type))
    .map((node) => [
      node.id.name,
      node.body?.members?.every(({ initializer }) => initializer) ? evaluateEnum(node, {}) : {},
    ]);
  return { default: Object.fromEntries(entries) };
}

/** By class or interface; a static method's name starts with a dot. */
function collectMethods(statements, methods) {
  for (const node of statements.map(unwrapExport)) {
    if (node.type === 'TSModuleDeclaration') collectMethods(node.body?.body ?? [], methods);
    if (!['ClassDeclaration', 'TSInterfaceDeclaration'].includes(node.type)) continue;
    for (const { type, kind, key, computed, optional, static: isStatic } of node.body.body) {
      if (
        !type.includes('Method') ||
        kind !== 'method' ||
        computed ||
        optional ||
        OPTIONAL_METHOD_PATTERN.test(getName(key))
      )
        continue;
      (methods[CLASS_ALIASES[node.id.name] ?? node.id.name] ??= new Set()).add(`${isStatic ? '.' : ''}${getName(key)}`);
    }
  }
  return methods;
}

function writeTable(file, table, formatValue) {
  const lines = Object.entries(table).map(([key, value]) => `${key} ${formatValue(value)}\n`);
  fs.writeFileSync(new URL(file, outputDirectory), lines.sort().join(''));
}

writeTable('modules.txt', { ...collectModules(), globals: collectGlobals() }, JSON.stringify);
const implemented = IMPLEMENTED_FILES.flatMap((file) => readStatements(getModuleStem(file)));
writeTable('methods.txt', collectMethods(implemented, {}), (names) => [...names].sort().join(' '));
