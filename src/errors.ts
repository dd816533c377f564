/** The stable part of an error. docs/api.md says what each code means and what to do about it. */
export type ErrorCode =
  | 'NOT_SENT'
  | 'OUTCOME_UNKNOWN'
  | 'CLOSED'
  | 'UNREACHABLE'
  | 'AUTH'
  | 'DENIED'
  | 'WRONG_TYPE'
  | 'SERVER_FULL'
  | 'REFUSED'
  | 'TOO_LARGE'
  | 'INVALID_ARGUMENT'
  | 'DECODE'
  | 'PROTOCOL'
  | 'NO_NATIVE'
  | 'TIMEOUT'
  | 'EVICTION'
  | 'LEASE_LOST';

export class HiqueueError extends Error {
  override readonly name: string = 'HiqueueError';
  readonly code: ErrorCode;
  /** The message that the error is about, where it is no longer in Redis. */
  readonly bytes?: Buffer;

  constructor(code: ErrorCode, message: string, options: { cause?: unknown; bytes?: Buffer } = {}) {
    super(message, options);
    this.code = code;
    if (options.bytes) this.bytes = options.bytes;
  }
}

/** Throw this from a handler to make the message a dead letter at once, with no more attempts. */
export class PermanentError extends Error {
  override readonly name: string = 'PermanentError';
}

export function hasCode<C extends ErrorCode>(
  error: unknown,
  ...codes: C[]
): error is HiqueueError & { code: C } {
  return error instanceof HiqueueError && codes.includes(error.code as C);
}

export function closedError(): HiqueueError {
  return new HiqueueError('CLOSED', 'The client is closed. Call connect() for a new one.');
}
