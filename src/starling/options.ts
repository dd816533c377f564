import { inspect } from 'node:util';
import { HiqueueError, type ConnectOptions } from '../index';
import type { Log } from './hub';

export interface StarlingOptions {
  /** The default is 127.0.0.1. The protocol has no authentication. */
  host?: string;
  /** The default is 22122. Use 0 for a free one. */
  port?: number;
  /** Where the private Redis keeps the queues. The default is ~/.local/state/hiqueue/starling. */
  dir?: string;
  /** Syncs the private Redis's log before each reply, instead of once a second. */
  sync?: boolean;
  /** A Redis to use instead of a private one. */
  url?: string;
  /** Passed to `connect`. */
  connection?: ConnectOptions;
  /** In bytes. The default is 8 MiB. */
  maxItemSize?: number;
  /** The default is 10,000. */
  maxConnections?: number;
  /** Disconnects a client after this many idle milliseconds. The default is 0, for never. */
  idleTimeout?: number;
  /** How many milliseconds an item may stall on its way in or out. The default is 5,000. */
  stallTimeout?: number;
  log?: Log;
}

type Resolved = StarlingOptions & Required<Omit<StarlingOptions, 'dir' | 'url' | 'connection'>>;

/** Well under Redis's limits for one value and for one client's unread input. */
const LARGEST_ITEM = 256 * 1024 * 1024;

export function resolveOptions(options: StarlingOptions): Resolved {
  const { host = '127.0.0.1', sync = false, log = () => {}, dir, url } = options;
  // An empty host would listen on every interface.
  if (typeof host !== 'string' || host === '') throw invalid('The host must be a name or address.');
  if (url === '') throw invalid('The Redis URL is empty.');
  if (url !== undefined && (dir !== undefined || sync)) {
    throw invalid(
      'A queue directory and a sync on every write apply to the private Redis, ' +
        'so they cannot be combined with a Redis URL.',
    );
  }
  const { port = 22122, maxItemSize = 8 * 1024 * 1024, maxConnections = 10_000 } = options;
  const { idleTimeout = 0, stallTimeout = 5000 } = options;
  return {
    ...options,
    host,
    sync,
    log,
    port: whole('port', port, 0, 65535),
    maxItemSize: whole('maxItemSize', maxItemSize, 1, LARGEST_ITEM),
    maxConnections: whole('maxConnections', maxConnections, 1),
    idleTimeout: whole('idleTimeout', idleTimeout, 0),
    stallTimeout: whole('stallTimeout', stallTimeout, 1),
  };
}

function whole(name: string, value: number, min: number, max = Infinity): number {
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  const range = max === Infinity ? `of at least ${min}` : `from ${min} to ${max}`;
  throw invalid(`${name} must be a whole number ${range}, not ${inspect(value)}.`);
}

function invalid(message: string): HiqueueError {
  return new HiqueueError('INVALID_ARGUMENT', message);
}
