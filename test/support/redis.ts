import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import type { Client, ConnectOptions } from 'hiqueue';
import { startLocalRedis, type LocalRedis, type LocalRedisOptions } from 'hiqueue/local';
import { afterAll, beforeAll, beforeEach, onTestFinished } from 'vitest';

export interface RedisOptions extends Omit<LocalRedisOptions, 'dir'> {
  /** Required of every client. `url` leaves it out; `call` supplies it. */
  password?: string;
}

/** A real server on a loopback port. It keeps its port and folder across restarts. */
export class TestRedis {
  url = '';
  port = 0;
  pid = 0;
  dir = '';
  #server?: LocalRedis;
  readonly #options: RedisOptions;

  constructor(options: RedisOptions = {}) {
    this.#options = options;
  }

  /** Starts the server, unless it is running. */
  async start() {
    if (this.#server) return;
    const { password, args = [], port = 0, ...options } = this.#options;
    this.dir ||= await mkdtemp(join(tmpdir(), 'hiqueue-test-'));
    const server = await startLocalRedis({
      ...options,
      dir: this.dir,
      port: this.port || port,
      args: password ? [...args, '--requirepass', password] : args,
    });
    this.#server = server;
    void server.exited.then(() => (this.#server = undefined));
    Object.assign(this, { url: server.url, port: server.port, pid: server.pid });
  }

  /** Shuts the server down cleanly. */
  async stop() {
    await this.#server?.stop();
  }

  /** Ends the server with SIGKILL. */
  async kill() {
    this.#signal('SIGKILL');
    await this.#server?.exited;
  }

  /** Stops the server if it is running, then starts it. Data survives only with `appendOnly`. */
  async restart() {
    await this.stop();
    await this.start();
  }

  /** Suspends the server: its connections stay open, and nothing is answered. */
  freeze() {
    this.#signal('SIGSTOP');
  }

  thaw() {
    this.#signal('SIGCONT');
  }

  /**
   * Runs one command through redis-cli, so that a test does not check the client against itself.
   * Gives a string, number, null or array, and throws on an error reply. The last argument may be
   * bytes. Each byte of a reply is one character: `Buffer.from(reply, 'latin1')` restores them.
   */
  async call(...args: (string | number | Uint8Array)[]) {
    const input = args.at(-1) instanceof Uint8Array ? args.pop() : undefined;
    const { password } = this.#options;
    const running = promisify(execFile)(
      'redis-cli',
      [
        '-p',
        String(this.port),
        '-e',
        '-2',
        '--json',
        ...(input ? ['-x'] : []),
        ...args.map(String),
      ],
      {
        encoding: 'latin1',
        maxBuffer: Infinity,
        env: { ...process.env, REDISCLI_AUTH: password },
      },
    );
    running.child.stdin!.end(input);
    const { stdout } = await running;
    try {
      return JSON.parse(stdout);
    } catch {
      // INFO, CLIENT LIST and CLUSTER NODES are always printed raw.
      return stdout;
    }
  }

  /** Ends the server and removes its folder. */
  async dispose() {
    await this.kill();
    if (this.dir) await rm(this.dir, { recursive: true, force: true });
  }

  #signal(signal: NodeJS.Signals) {
    if (this.#server) process.kill(this.pid, signal);
  }
}

/** A server for this file or `describe` block. Each test finds it running, with earlier data. */
export function useRedis(options?: RedisOptions) {
  const redis = new TestRedis(options);
  beforeAll(() => redis.start());
  beforeEach(() => {
    redis.thaw();
    return redis.start();
  });
  afterAll(() => redis.dispose());
  return redis;
}

/** A server for the current test alone. */
export async function startRedis(options?: RedisOptions) {
  const redis = new TestRedis(options);
  onTestFinished(() => redis.dispose());
  await redis.start();
  return redis;
}

/** Connects with the engine under test, and closes the client when the current test ends. */
export async function open(url: string, options: ConnectOptions = {}): Promise<Client> {
  const { connect } = await import('hiqueue');
  const client = await connect(url, {
    io: process.env.TEST_IO as ConnectOptions['io'],
    ...options,
  });
  onTestFinished(() => client.close());
  const expected = options.engine ?? process.env.HIQUEUE_ENGINE ?? 'auto';
  if (expected !== 'auto' && client.engine !== expected) {
    throw new Error(`Expected the ${expected} engine, but ${client.engine} loaded.`);
  }
  return client;
}

export function uniqueName(prefix = 'queue') {
  return `${prefix}-${randomUUID().slice(0, 8)}`;
}

/** Polls until `predicate` gives something truthy, and returns that. */
export async function until<T>(predicate: () => T | Promise<T>, timeout = 15_000) {
  const deadline = performance.now() + timeout;
  for (;;) {
    const result = await predicate();
    if (result) return result;
    if (performance.now() > deadline)
      throw new Error(`Still false after ${timeout} ms: ${predicate}`);
    await sleep(10);
  }
}
