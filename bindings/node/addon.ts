import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

import type { Native } from '../kit/native';

const ELF_MACHINES: Record<number, string> = { 40: 'arm', 62: 'x64', 183: 'arm64', 243: 'riscv64' };
const ELF_MACHINE_OFFSET = 18;
const LIBRARY_NAME = 'libabilitykit.so.0';

type Addon = Omit<Native, 'createUuid'>;

export function loadAddon(): Addon {
  const file = join(__dirname, 'abilitykit.node');
  try {
    // Unlike `require`, this gives each copy of the kit an instance, and so a client, of its own.
    const addon = { exports: {} };
    process.dlopen(addon, file);
    return addon.exports as Addon;
  } catch (cause) {
    const mismatch = findPlatformMismatch(file);
    throw mismatch
      ? new Error(`abilitykit ${mismatch}. Build it from source on this machine, with Rust and make.`, { cause })
      : cause;
  }
}

/** The dynamic loader's messages for these cases, such as "No such file", are misleading. */
function findPlatformMismatch(file: string): string | undefined {
  if (process.platform !== 'linux') return `runs on Linux, not on ${process.platform}`;
  const addon = readFileSync(file);
  const cpu = ELF_MACHINES[addon.readUInt16LE(ELF_MACHINE_OFFSET)] ?? 'another CPU';
  if (cpu !== process.arch) return `was built for ${cpu}, and this machine is ${process.arch}`;

  const { glibcVersionRuntime: glibc } = (process.report.getReport() as { header: { glibcVersionRuntime?: string } })
    .header;
  const needsGlibc = addon.includes('libc.so.6');
  if (needsGlibc !== (glibc !== undefined))
    return `was built for ${needsGlibc ? 'glibc' : 'musl'}, and this machine has ${glibc ? 'glibc' : 'musl'}`;
  if (!glibc) return undefined;

  // The addon's run path has both directories.
  const libraries = ['..', '../..'].map((directory) => join(__dirname, directory, LIBRARY_NAME)).filter(existsSync);
  const versions = [addon, ...libraries.map((library) => readFileSync(library))].flatMap(listGlibcVersions);
  const required = versions.toSorted(compareVersions).at(-1) ?? glibc;
  return compareVersions(required, glibc) > 0 ? `needs glibc ${required}, and this machine has ${glibc}` : undefined;
}

/** The symbol versions in an ELF file's string table. */
function listGlibcVersions(elf: Buffer): string[] {
  return elf.toString('latin1').match(/(?<=GLIBC_)\d+\.\d+/g) ?? [];
}

function compareVersions(left: string, right: string): number {
  return left.localeCompare(right, 'en', { numeric: true });
}
