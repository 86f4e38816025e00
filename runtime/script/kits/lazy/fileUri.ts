// `@ohos.file.fileuri`.

import { getContext } from '../../../../bindings/kit/context';
import { getBaseName, toPath } from './fileOperations';
import { Stat } from './fileStat';

function getUriFromPath(path: string): string {
  if (path.startsWith('file://')) return path;
  return `file://${getContext().applicationInfo?.name ?? ''}${path.split('/').map(encodeURIComponent).join('/')}`;
}

class FileUri {
  readonly path: string;
  readonly name: string;

  constructor(pathOrUri: string) {
    this.path = toPath(pathOrUri);
    this.name = getBaseName(this.path);
  }

  toString(): string {
    return getUriFromPath(this.path);
  }

  getFullDirectoryUri(): string {
    return getUriFromPath(
      new Stat({ stat: this.path }).isDirectory() ? this.path : this.path.slice(0, -this.name.length - 1),
    );
  }
}

export const fileUri = { getUriFromPath, FileUri };
