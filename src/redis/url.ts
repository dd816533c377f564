/** Connection URLs. No error here repeats the URL, because it may hold a password. */
import { invalid } from '../arguments';

/** `host` is the path of a Unix socket if `port` is 0. */
export interface Address {
  host: string;
  port: number;
}

export interface ParsedUrl {
  /** One server, or the Sentinels. */
  addresses: Address[];
  /** The name that the Sentinels know the master by. */
  master?: string;
  tls: boolean;
  username?: string;
  password?: string;
  database?: number;
}

/** The size of `sun_path` on macOS, less its NUL; Linux allows 4 more. */
const MAX_SOCKET_PATH = process.platform === 'linux' ? 107 : 103;

const FORMS =
  'redis://user:password@host:port/database, rediss://, unix:///path or redis+sentinel://';
const ESCAPING = 'Percent-encode any of / ? # % in a password, or pass it as the password option.';

export function formatAddress({ host, port }: Address): string {
  if (port === 0) return host;
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

function decode(text: string): string | undefined {
  try {
    return decodeURIComponent(text) || undefined;
  } catch {
    throw invalid(`The URL has a % that starts no valid escape. ${ESCAPING}`);
  }
}

function parseAddress(text: string, defaultPort: number): Address {
  const url = URL.parse(`redis://${text}`);
  if (!url || url.port === '0') throw invalid(`The URL's host or port is not valid. ${ESCAPING}`);
  const host = url.hostname.replace(/^\[|\]$/g, '').toLowerCase() || '127.0.0.1';
  return { host, port: Number(url.port || defaultPort) };
}

function parseDatabase(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw invalid(`The URL's database must be a number, as in redis://host/0. ${ESCAPING}`);
}

export function parseUrl(input: string): ParsedUrl {
  let text = input.trim();
  if (text.startsWith('/')) text = `unix://${encodeURI(text)}`;
  else if (/^[^/@]+:\d+$/.test(text)) text = `redis://${text}`;
  // URL itself cannot take the several hosts of a Sentinel URL.
  const parts =
    /^([a-z+]+):\/\/(?:([^:/?#]*)(?::([^/?#]*))?@)?([^/?#@]*)([^?#]*)(?:\?([^#]*))?$/i.exec(text);
  if (!parts) throw invalid(`The URL must look like ${FORMS}. ${ESCAPING}`);
  const [, scheme, username = '', password = '', hosts, path, search] = parts;
  const kind = /^(?:(?:redis|valkey)(s)?(\+sentinel)?|((?:redis\+)?unix))$/i.exec(scheme);
  if (!kind) throw invalid(`The URL must look like ${FORMS}.`);
  const [, secure, sentinel, unix] = kind;

  const query = new URLSearchParams(search);
  for (const name of query.keys()) {
    if (!['db', 'username', 'password', 'family'].includes(name)) {
      throw invalid(`The URL's query takes only db, username and password. ${ESCAPING}`);
    }
  }
  const common = {
    tls: secure !== undefined,
    username: decode(username) ?? query.get('username') ?? undefined,
    password: decode(password) ?? query.get('password') ?? undefined,
    database: parseDatabase(query.get('db') ?? undefined),
  };
  if (unix) {
    const host = decode(path);
    if (hosts || !host || host.includes('\0') || Buffer.byteLength(host) > MAX_SOCKET_PATH) {
      throw invalid(
        `A socket URL is unix:// and an absolute path of up to ${MAX_SOCKET_PATH} bytes.`,
      );
    }
    return { ...common, addresses: [{ host, port: 0 }] };
  }

  const segments = path.split('/').filter((segment) => segment !== '');
  const master = sentinel ? decode(segments.shift() ?? '') : undefined;
  if (sentinel && !master) {
    throw invalid('A Sentinel URL names its master, as in redis+sentinel://a:26379,b:26379/name.');
  }
  if (path.includes('@')) throw invalid(`The URL has an @ after its host. ${ESCAPING}`);
  return {
    ...common,
    master,
    database: parseDatabase(segments.join('/') || undefined) ?? common.database,
    addresses: hosts.split(',').map((host) => parseAddress(host, sentinel ? 26379 : 6379)),
  };
}
