import { attachRuntime } from '../kit/bridge';
import { setBase64Codec } from '../kit/bytes';
import { setEnvironmentSource } from '../kit/environment';
import { loadAddon } from './addon';
import { getOverridingEnvironment } from './environment';

// The global `crypto` is loaded on first use, which keeps it out of a program's start-up.
attachRuntime({ ...loadAddon(), createUuid: () => crypto.randomUUID() });
setEnvironmentSource(getOverridingEnvironment);
setBase64Codec({ toBase64: (bytes) => bytes.toBase64(), fromBase64: (text) => Buffer.from(text, 'base64') });

export * from '../kit/index';
