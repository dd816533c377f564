import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type Client } from '../index';
import type { LocalRedis } from '../local';
import { Hub, type Log } from './hub';
import { Listener } from './listener';
import { resolveOptions, type StarlingOptions } from './options';
import { defaultDirectory, shrinkLog, startSpool, syncLog } from './spool';

export interface StarlingServer extends AsyncDisposable {
  host: string;
  port: number;
  /** Where hiqueue programs find the same queues. */
  url: string;
  /** The private Redis's directory, if there is one. */
  dir: string | undefined;
  /** Settles once the server has stopped. Rejects if it stopped because its private Redis died. */
  closed: Promise<void>;
  close(): Promise<void>;
}

const CLOCK_INTERVAL = 60_000;
const RECOVERY_INTERVAL = 1000;
const OVERDRAFT_INTERVAL = 1000;
const LOG_INTERVAL = 1000;

/** Starts a server that makes queues of memcache keys: `set` puts and `get` takes. */
export async function startStarling(given: StarlingOptions = {}): Promise<StarlingServer> {
  const options = resolveOptions(given);
  const chores = new AbortController();
  let redis: LocalRedis | undefined;
  let client: Client | undefined;
  let listener: Listener | undefined;
  // Each needs those after it: items go back to their queues while the connections close.
  const shutDown = async (): Promise<void> => {
    chores.abort();
    await listener?.close();
    await client?.close();
    await redis?.stop();
  };

  try {
    if (!options.url) redis = await startSpool(options.dir ?? defaultDirectory(), options.sync);
    const url = options.url ?? redis!.url;
    // The server bounds its own memory, and an item on its way back must not be turned away.
    client = await connect(url, { holdBytes: Number.MAX_SAFE_INTEGER, ...options.connection });
    logOutages(client, options.log);
    const hub = new Hub(client, options);
    await hub.clock.synchronize();
    listener = new Listener(hub, options.maxConnections);
    const { address, port } = await listener.listen(options.host, options.port);

    const repeat = async (interval: number, what: string, chore: () => unknown): Promise<void> => {
      const { signal } = chores;
      while (!signal.aborted) {
        try {
          await sleep(interval, undefined, { signal });
          await chore();
        } catch (error) {
          if (!signal.aborted) hub.report(`Could not ${what}`, error);
        }
      }
    };
    const dir = redis?.dir;
    void repeat(CLOCK_INTERVAL, "read Redis's clock", () => hub.clock.synchronize());
    void repeat(RECOVERY_INTERVAL, 'recover items', () => hub.recover(chores.signal));
    // Items may be held in memory behind a reply that is itself waiting for memory.
    void repeat(OVERDRAFT_INTERVAL, 'fetch items', () => hub.outbound.admitOne());
    if (dir) void repeat(LOG_INTERVAL, 'shrink the log', () => shrinkLog(hub.client));
    if (dir && !options.sync) void repeat(LOG_INTERVAL, 'sync the log', () => syncLog(dir));

    return { host: address, port, url, dir, ...lifetime(shutDown, redis) };
  } catch (error) {
    await shutDown();
    throw error;
  }
}

function lifetime(
  shutDown: () => Promise<void>,
  redis: LocalRedis | undefined,
): Pick<StarlingServer, 'closed' | 'close' | typeof Symbol.asyncDispose> {
  let stop: (redisDied: boolean) => void;
  const stopping = new Promise<boolean>((resolve) => (stop = resolve));
  void redis?.exited.then(() => stop(true));
  const stopped = stopping.then(shutDown);
  const closed = stopped.then(async () => {
    if (await stopping) {
      throw new Error(`The private Redis ended. Start again to resume from ${redis?.dir}.`);
    }
  });
  const close = (): Promise<void> => {
    stop(false);
    return stopped;
  };
  return { closed, close, [Symbol.asyncDispose]: close };
}

function logOutages(client: Client, log: Log): void {
  client.on('down', ({ address, error }) => log('error', `Lost ${address}: ${error.message}`));
  client.on('up', ({ address }) => log('info', `Connected to ${address}`));
  client.on('warning', ({ message }) => log('error', message));
}
