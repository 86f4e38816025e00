// What NATS's `nsc` would issue: an operator with one account, and a .creds file for each of its users.
import { generateKeyPairSync, sign } from 'node:crypto';

/** The first letter of a public key says what it is for. */
const [OPERATOR, ACCOUNT, USER, SEED] = [...'OAUS'].map((letter) => letter.charCodeAt(0) - 65);

/** Base32 of the bytes and their CRC-16/XMODEM. */
function nkey(bytes) {
  let crc = 0;
  for (const byte of bytes) {
    crc ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) crc = ((crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  const bits = [...bytes, crc & 0xff, crc >> 8].map((byte) => byte.toString(2).padStart(8, '0')).join('');
  return bits.replace(/.{1,5}/g, (group) => 'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567'[parseInt(group.padEnd(5, '0'), 2)]);
}

function identity(role) {
  const { privateKey } = generateKeyPairSync('ed25519');
  const { x, d } = privateKey.export({ format: 'jwk' });
  const id = nkey([role << 3, ...Buffer.from(x, 'base64url')]);
  const seed = nkey([(SEED << 3) | (role >> 2), (role << 6) & 0xff, ...Buffer.from(d, 'base64url')]);
  const vouchFor = (subject, nats) => {
    const parts = [
      { typ: 'JWT', alg: 'ed25519-nkey' },
      { iss: id, sub: subject.id, iat: 1, nats: { version: 2, ...nats } },
    ];
    const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
    return `${signed}.${sign(null, Buffer.from(signed), privateKey).toString('base64url')}`;
  };
  return { id, seed, vouchFor };
}

export function natsOperator() {
  const [operator, account] = [identity(OPERATOR), identity(ACCOUNT)];
  const unlimited = { subs: -1, data: -1, payload: -1 };
  const config = `operator: ${operator.vouchFor(operator, { type: 'operator' })}
    resolver: MEMORY
    resolver_preload: { ${account.id}: ${operator.vouchFor(account, { type: 'account', limits: { ...unlimited, conn: -1 } })} }`;
  const credsOf = (device) => {
    const user = identity(USER);
    const rights = {
      pub: { allow: [`abilitykit.*.${device}`] },
      sub: { allow: [`abilitykit.${device}.*`, 'abilitykit._all.*'] },
    };
    const block = (title, text) => `-----BEGIN ${title}-----\n${text}\n------END ${title}------\n`;
    return `${block('NATS USER JWT', account.vouchFor(user, { type: 'user', ...unlimited, ...rights }))}\n${block('USER NKEY SEED', user.seed)}`;
  };
  return { config, credsOf };
}
