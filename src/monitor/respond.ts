import type { IncomingMessage, ServerResponse } from 'node:http';
import { HiqueueError } from '../index';

/** Fits `http.createServer` and Express's `app.use`. It answers every request that it is given. */
export type RequestHandler = (request: IncomingMessage, response: ServerResponse) => void;

export interface Answer {
  status?: number;
  type: string;
  body: string;
  headers?: Record<string, string>;
}

export class HttpError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly headers?: Record<string, string>,
  ) {
    super(message);
  }
}

const HEADERS = {
  'cache-control': 'no-store',
  'content-security-policy': "default-src 'none'",
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
};

export function requireMethod({ method }: IncomingMessage, ...allowed: string[]): void {
  if (allowed.includes(method ?? '')) return;
  throw new HttpError(405, `Use ${allowed.join(' or ')}.`, { allow: allowed.join(', ') });
}

function failure(error: unknown): Answer {
  const type = 'text/plain; charset=utf-8';
  if (error instanceof HttpError) {
    return { status: error.status, type, body: error.message, headers: error.headers };
  }
  if (error instanceof HiqueueError) {
    return { status: error.code === 'INVALID_ARGUMENT' ? 400 : 503, type, body: error.message };
  }
  // This may be the application's own error, which is not for a caller who has yet to be let in.
  process.emitWarning(error instanceof Error ? error : String(error));
  return { status: 500, type, body: "The request failed. The server's log has the cause." };
}

export function toHandler(answer: (request: IncomingMessage) => Promise<Answer>): RequestHandler {
  return (request, response) => {
    void answer(request)
      .catch(failure)
      .then(({ status = 200, type, body, headers }) => {
        // The application's own time-out may have answered first.
        if (response.headersSent) return;
        const content = { 'content-type': type, 'content-length': Buffer.byteLength(body) };
        response.writeHead(status, { ...HEADERS, ...content, ...headers }).end(body);
      });
  };
}
