import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';
import { forTest, sparePort, TestRedis, type RedisOptions } from './redis';

/** A certificate authority of the test's own. */
export class Authority {
  readonly dir = mkdtempSync(join(tmpdir(), 'hiqueue-tls-'));
  readonly root = this.#make('ca', []);
  /** In PEM, for the `ca` option. */
  readonly ca = this.root.cert;
  #serial = 0;

  /** `names` is a subjectAltName. The certificate serves a server or a client. */
  issue(names = 'DNS:localhost,IP:127.0.0.1') {
    return this.#make(`leaf-${++this.#serial}`, [
      ...['-CA', this.root.certFile, '-CAkey', this.root.keyFile],
      ...['-addext', `subjectAltName=${names}`, '-addext', 'basicConstraints=CA:FALSE'],
    ]);
  }

  #make(name: string, args: string[]) {
    const [certFile, keyFile] = ['crt', 'key'].map((end) => join(this.dir, `${name}.${end}`));
    execFileSync(
      'openssl',
      [
        ...['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes'],
        ...['-days', '2', '-subj', `/CN=${name}`, '-out', certFile, '-keyout', keyFile, ...args],
      ],
      { stdio: 'pipe' },
    );
    const [cert, key] = [certFile, keyFile].map((file) => readFileSync(file, 'utf8'));
    return { cert, key, certFile, keyFile };
  }
}

/** An authority for this file or `describe` block. */
export function useAuthority() {
  const authority = new Authority();
  afterAll(() => rmSync(authority.dir, { recursive: true, force: true }));
  return authority;
}

export interface TlsRedisOptions extends RedisOptions {
  /** The server's subjectAltName. By default localhost and 127.0.0.1. */
  names?: string;
  /** Whether clients must show a certificate. */
  mutual?: boolean;
}

/** A server with TLS on `tlsPort`, besides the plain `port` that `call` uses. Not yet started. */
export async function tlsRedis(authority: Authority, options: TlsRedisOptions = {}) {
  const { names, mutual = false, args = [], ...rest } = options;
  const { certFile, keyFile } = authority.issue(names);
  const tlsPort = await sparePort();
  const redis = new TestRedis({
    ...rest,
    args: [
      ...args,
      ...['--tls-port', String(tlsPort), '--tls-cert-file', certFile, '--tls-key-file', keyFile],
      ...['--tls-ca-cert-file', authority.root.certFile],
      ...['--tls-auth-clients', mutual ? 'yes' : 'no'],
    ],
  });
  return Object.assign(redis, { tlsPort, tlsUrl: `rediss://localhost:${tlsPort}` });
}

/** A TLS server for the current test alone: `open(redis.tlsUrl, { tls: { ca: authority.ca } })`. */
export async function startTlsRedis(authority: Authority, options?: TlsRedisOptions) {
  return forTest(await tlsRedis(authority, options));
}
