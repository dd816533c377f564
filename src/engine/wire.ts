/**
 * The seam between the engines and everything else. A wire is one socket's lifetime: bytes go out,
 * batches of replies come in, and it closes once. It has no timers, retries or promises.
 */
import type { ConnectionOptions } from 'node:tls';
import type { Replies } from './replies';

export interface Target {
  /** A numeric address, or the path of a Unix socket if `port` is 0. */
  address: string;
  port: number;
  tls?: ConnectionOptions;
}

export interface Closure {
  reason: string;
  /** Part of a reply had arrived. */
  midReply: boolean;
  malformed: boolean;
}

/** Called from the event loop only, never from inside a method of the wire. */
export interface WireListener {
  onOpen(): void;
  /** `replies` is valid only during the call. A listener that throws must destroy the wire. */
  onReplies(replies: Replies): void;
  onClose(closure: Closure): void;
}

export interface Wire {
  /** Bytes read so far. */
  readonly received: number;
  /** Returns false if the wire still needs `bytes`: keep them as they are until they are answered. */
  write(bytes: Buffer, start: number, end: number): boolean;
  /** Tells the server that no more will come. Reading goes on. */
  end(): void;
  /** Closes at once. The listener is not called again. */
  destroy(): void;
}

export interface Engine {
  readonly name: 'native' | 'js';
  /** Beyond this size a reply is better had in parts, so that work on the first can start. */
  readonly replyBytes: number;
  open(target: Target, listener: WireListener): Wire;
}
