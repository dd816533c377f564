import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { forTest, REPLICATION, TestRedis, until } from './redis';
import { type Authority, tlsRedis } from './tls';

export interface SentinelOptions {
  /** How many Sentinels. Any one of them can call a failover. Default 1. */
  sentinels?: number;
  /** Of the master and its replica. */
  password?: string;
  sentinelPassword?: string;
  /** How long the master must be silent before it is replaced. Default 1,000. */
  downAfter?: number;
  appendOnly?: boolean;
  /** Makes everything speak TLS, and `url` a `rediss+sentinel://` one. */
  authority?: Authority;
}

type Server = TestRedis & { tlsPort?: number };
const publicPort = (server: Server) => server.tlsPort ?? server.port;

/** A master, its replica, and Sentinels that know them as `main`. */
export class TestSentinel {
  url = '';
  servers: Server[] = [];
  sentinels: Server[] = [];
  #dir = '';
  readonly #options: SentinelOptions;

  constructor(options: SentinelOptions = {}) {
    this.#options = options;
  }

  async start() {
    const { sentinels = 1, password, sentinelPassword, authority, appendOnly } = this.#options;
    this.#dir = await mkdtemp(join(tmpdir(), 'hiqueue-sentinel-'));
    const args = [...REPLICATION, ...(password ? ['--masterauth', password] : [])];
    for (const name of ['first', 'second']) {
      const [master] = this.servers;
      const config = master ? [`replicaof 127.0.0.1 ${publicPort(master)}`] : [];
      this.servers.push(await this.#launch(name, config, args, { password, appendOnly }));
    }
    await this.synced(this.servers[0]);

    const config = [
      `sentinel monitor main 127.0.0.1 ${publicPort(this.servers[0])} 1`,
      `sentinel down-after-milliseconds main ${this.#options.downAfter ?? 1000}`,
      'sentinel failover-timeout main 3000',
      password ? `sentinel auth-pass main ${password}` : '',
    ];
    for (let i = 0; i < sentinels; i++) {
      const options = { password: sentinelPassword };
      const sentinel = await this.#launch(`sentinel-${i}`, config, ['--sentinel'], options);
      this.sentinels.push(sentinel);
      // Redis 6.2 lacks this, and is only slower without it.
      const periods = ['INFO-PERIOD', 200, 'PUBLISH-PERIOD', 200, 'TILT-PERIOD', 1000];
      await sentinel.call('SENTINEL', 'DEBUG', ...periods).catch(() => {});
    }
    const ready = new RegExp(`slaves=1,sentinels=${sentinels}`);
    for (const each of this.sentinels) await until(async () => ready.test(await each.call('INFO')));
    const hosts = this.sentinels.map((each) => `127.0.0.1:${publicPort(each)}`);
    this.url = `redis${authority ? 's' : ''}+sentinel://${hosts.join(',')}/main`;
  }

  /** The server that the last of the Sentinels names as the master. */
  async master() {
    const [, port] = await this.sentinels
      .at(-1)!
      .call('SENTINEL', 'get-master-addr-by-name', 'main');
    return this.servers.find((server) => publicPort(server) === Number(port))!;
  }

  /** Waits until the other server has all that `master` has now. */
  async synced(master?: TestRedis) {
    await (master ?? (await this.master())).replicated();
  }

  /** Has Sentinel swap the two servers' roles, and returns the new master. */
  async failover() {
    const old = await this.master();
    const order = () => this.sentinels.at(-1)!.call('SENTINEL', 'FAILOVER', 'main');
    await until(() => order().catch(() => false));
    return this.replaced(old);
  }

  /** Waits until Sentinel names another master than `old`, and returns that. */
  async replaced(old: TestRedis) {
    await until(async () => (await this.master()) !== old, 25_000);
    return this.master();
  }

  async dispose() {
    await Promise.all([...this.sentinels, ...this.servers].map((each) => each.dispose()));
    await rm(this.#dir, { recursive: true, force: true });
  }

  /** Sentinel has each server write its role to its config file, so a restart keeps it. */
  async #launch(name: string, config: string[], extra: string[], options: object) {
    const file = join(this.#dir, `${name}.conf`);
    await writeFile(file, `${config.join('\n')}\n`);
    const { authority } = this.#options;
    const args = [file, ...extra];
    const server = authority
      ? await tlsRedis(authority, { ...options, args: [...args, '--tls-replication', 'yes'] })
      : new TestRedis({ ...options, args });
    await server.start();
    return server;
  }
}

/** For the current test alone. */
export function startSentinel(options?: SentinelOptions) {
  return forTest(new TestSentinel(options));
}
