import { CHANGE_HEADER, type Changes, type Reads } from '../protocol';

const TOKEN_KEY = `hiqueue-token:${location.pathname}`;
const READ_TIMEOUT = 10_000;

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status?: number,
  ) {
    super(message);
  }
}

/** Not a cookie, which would go to every port of this host and with other sites' requests. */
export const token = {
  get: (): string | null => sessionStorage.getItem(TOKEN_KEY),
  set: (value: string): void => sessionStorage.setItem(TOKEN_KEY, value),
  forget: (): void => sessionStorage.removeItem(TOKEN_KEY),
};

async function call<T>(api: string, query: object, init: RequestInit): Promise<T> {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const search = new URLSearchParams([['api', api], ...given]);
  const headers = new Headers({ [CHANGE_HEADER]: '1' });
  if (token.get()) headers.set('authorization', `Bearer ${token.get()}`);
  // Built from the origin, since fetch refuses an address that holds a proxy's user and password.
  const url = `${location.origin}${location.pathname}?${search}`;
  const response = await fetch(url, { ...init, headers }).catch((error: Error) => {
    throw new ApiError(
      error.name === 'TimeoutError'
        ? 'The server has not answered. Redis may be away or busy.'
        : 'The server cannot be reached.',
    );
  });
  if (response.ok) return response.json() as Promise<T>;
  const plain = response.headers.get('content-type')?.startsWith('text/plain');
  const reason = plain ? await response.text() : `The server answered ${response.status}.`;
  throw new ApiError(reason, response.status);
}

export function read<K extends keyof Reads>(
  api: K,
  query: Parameters<Reads[K]>[0],
): Promise<ReturnType<Reads[K]>> {
  return call(api, query, { signal: AbortSignal.timeout(READ_TIMEOUT) });
}

export function change<K extends keyof Changes>(
  api: K,
  query: Parameters<Changes[K]>[0],
): Promise<number> {
  return call(api, query, { method: 'POST' });
}
