import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { inspect } from 'node:util';
import { pathToFileURL } from 'node:url';
import { claimFolder, type Folder } from './folder';
import { supervise, type Supervised } from './supervisor';

export interface LocalRedisOptions {
  /** The data folder, made if missing and kept afterwards. By default a temporary one. */
  dir?: string;
  /** A loopback TCP port, or 0 for a free one. By default there is only a private Unix socket. */
  port?: number;
  /** Logs every write to `dir`, and loads that log on start. By default nothing is saved. */
  appendOnly?: boolean;
  /** When the log is synced to disk. The default is `everysec`. */
  fsync?: 'always' | 'everysec';
  /** More arguments for the server. As on its command line, the first may name a config file. */
  args?: string[];
}

export interface LocalRedis extends AsyncDisposable {
  /** What to pass to `connect`. */
  url: string;
  port?: number;
  pid: number;
  dir: string;
  /** Resolves once the server has ended, for any reason, and its folder is free again. */
  exited: Promise<void>;
  stop(): Promise<void>;
}

const PORT_ATTEMPTS = 5;

/**
 * Starts a redis-server or valkey-server from PATH, and resolves once it has loaded its data.
 * It runs until `stop` is called or this process ends, however that happens.
 */
export async function startLocalRedis(options: LocalRedisOptions = {}): Promise<LocalRedis> {
  validate(options);
  for (let attempt = 1; ; attempt++) {
    try {
      return await start({
        ...options,
        port: options.port === 0 ? await freePort() : options.port,
      });
    } catch (error) {
      // Another process can take a free port before the server binds it.
      const lostPort = options.port === 0 && /Address (already )?in use/.test(String(error));
      if (!lostPort || attempt === PORT_ATTEMPTS) throw error;
    }
  }
}

async function start(options: LocalRedisOptions): Promise<LocalRedis> {
  const { port } = options;
  const folder = await claimFolder(options.dir);
  let server: Supervised;
  try {
    server = await supervise(serverArguments(options, folder), folder.scratch);
  } catch (error) {
    await folder.release();
    throw error;
  }
  const exited = server.exited.then(() => folder.release());
  const stop = (): Promise<void> => {
    server.terminate();
    return exited;
  };
  const url = port
    ? `redis://127.0.0.1:${port}`
    : `unix://${pathToFileURL(folder.socket).pathname}`;
  return { url, port, pid: server.pid, dir: folder.dir, exited, stop, [Symbol.asyncDispose]: stop };
}

function serverArguments(options: LocalRedisOptions, folder: Folder): string[] {
  const { port = 0, appendOnly = false, fsync = 'everysec', args = [] } = options;
  const configFiles = args[0]?.startsWith('--') ? 0 : 1;
  return [
    args.slice(0, configFiles),
    ['--port', String(port), '--bind', '127.0.0.1', '--save', ''],
    ['--appendonly', appendOnly ? 'yes' : 'no', '--appendfsync', fsync],
    args.slice(configFiles),
    // The last setting wins, and the folder's lock and the supervisor depend on these.
    ['--dir', folder.dir, '--unixsocket', folder.socket, '--unixsocketperm', '600'],
    ['--daemonize', 'no', '--loglevel', 'notice', '--logfile', ''],
  ].flat();
}

function validate({ dir, port, appendOnly, fsync, args }: LocalRedisOptions): void {
  const check = (name: string, value: unknown, valid: boolean, expected: string): void => {
    if (value === undefined || valid) return;
    // The arguments may hold a password, so they are not shown.
    const given = name === 'args' ? '' : `, not ${inspect(value)}`;
    const error = new TypeError(`The option "${name}" must be ${expected}${given}.`);
    throw Object.assign(error, { code: 'INVALID_ARGUMENT' });
  };
  check('dir', dir, typeof dir === 'string' && dir !== '', 'a path');
  check('port', port, Number.isInteger(port) && port! >= 0 && port! <= 65535, 'from 0 to 65535');
  check('appendOnly', appendOnly, typeof appendOnly === 'boolean', 'true or false');
  check('fsync', fsync, fsync === 'always' || fsync === 'everysec', '"always" or "everysec"');
  check(
    'args',
    args,
    Array.isArray(args) && args.every((arg) => typeof arg === 'string'),
    'an array of strings',
  );
}

async function freePort(): Promise<number> {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
}
