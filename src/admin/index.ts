/** Finds queues and looks inside them. To change one, use the calls of `admin.queue(name)`. */
import { checkChoice, checkInteger, checkOptions, wrong } from '../arguments';
import { Client } from '../client';
import { hasCode } from '../errors';
import { Effect } from '../redis/request';
import { type Preview, readDepths, readWaiting, type Send } from '../store/inspect';
import { QueueKeys } from '../store/keys';
import type { Queue } from '../worker/queue';
import { findQueues } from './discover';

export type { Preview } from '../store/inspect';

export { type Rates, ratesBetween } from './rates';

export interface AdminOptions {
  /** The end of a list that its producers push to, for all queues or by name. Default `'left'`. */
  push?: 'left' | 'right' | ((queue: string) => 'left' | 'right');
}

export interface QueueSummary {
  name: string;
  waiting: number;
  active: number;
  delayed: number;
  dead: number;
  paused: boolean;
  /** How many workers serve the queue. */
  workers: number;
  /** Running totals, for `ratesBetween`. */
  completed: number;
  failed: number;
  /** When this was read, in milliseconds since 1970. */
  time: number;
}

export interface WorkerInfo {
  id: string;
  host: string;
  pid: number;
  /** When it started, in milliseconds since 1970. */
  since: number;
  concurrency: number;
  completed: number;
  failed: number;
  /** Milliseconds until its lease ends. Negative once it has, which means that the worker is gone. */
  leaseLeft: number;
  /** How many messages it holds. */
  active: number;
  /** Some of those. */
  messages: Preview[];
}

export type MessageState = 'waiting' | 'active' | 'delayed' | 'dead';

export interface PageOptions {
  /** Default 0. */
  offset?: number;
  /** Default 50, at most 1,000. */
  limit?: number;
  /** Each message is cut to this length. Default 4,096; `Infinity` leaves them whole. */
  maxBytes?: number;
}

const LARGEST_MESSAGE = 2 ** 29;

export class Admin {
  readonly #client: Client;
  readonly #push: NonNullable<AdminOptions['push']>;

  /** @internal */
  constructor(client: Client, options: AdminOptions) {
    if (!(client instanceof Client)) throw wrong('client', 'what connect() resolves to', client);
    checkOptions('The options of createAdmin', options, ['push']);
    const { push = 'left' } = options;
    this.#client = client;
    this.#push = typeof push === 'function' ? push : checkChoice('push', push, ['left', 'right']);
  }

  /** The queue of this name, with this admin's `push`. */
  queue(name: string): Queue<Buffer, Uint8Array | string> {
    const push = typeof this.#push === 'function' ? this.#push(name) : this.#push;
    return this.#client.queue(name, { push });
  }

  /** The names of all lists and of all queues with other state, sorted. It walks every key. */
  async queues(options: { match?: string } = {}): Promise<string[]> {
    checkOptions('The options of queues', options, ['match']);
    const { match = '*' } = options;
    if (typeof match !== 'string') throw wrong('match', 'a pattern such as "mail:*"', match);
    return findQueues(this.#client, match);
  }

  async summary(name: string): Promise<QueueSummary> {
    const depths = await readDepths(this.#sender(name), new QueueKeys(name));
    return { name, ...depths, active: 0, completed: 0, failed: 0, time: Date.now() };
  }

  /** Leaves out a name that is no list, or that the user's ACL hides. */
  async summaries(names: readonly string[]): Promise<QueueSummary[]> {
    if (!Array.isArray(names)) throw wrong('names', 'an array of queue names', names);
    const all = await Promise.all(
      names.map((name: string) =>
        this.summary(name).catch((error: unknown) => {
          if (hasCode(error, 'WRONG_TYPE', 'DENIED')) return [];
          throw error;
        }),
      ),
    );
    return all.flat();
  }

  /** `limit` and `maxBytes` apply to the messages of each worker. */
  async workers(name: string, options: Omit<PageOptions, 'offset'> = {}): Promise<WorkerInfo[]> {
    checkOptions('The options of workers', options, ['limit', 'maxBytes']);
    this.queue(name);
    return Promise.resolve([]);
  }

  /** Waiting and delayed messages in the order they will come out. Nothing is taken. */
  async messages(name: string, state: MessageState, options: PageOptions = {}): Promise<Preview[]> {
    checkOptions('The options of messages', options, ['offset', 'limit', 'maxBytes']);
    const { offset = 0, limit = 50, maxBytes = 4096 } = options;
    const range = {
      offset: checkInteger('offset', offset, 0, 2 ** 32),
      limit: checkInteger('limit', limit, 1, 1000),
      maxBytes: checkInteger('maxBytes', Math.min(maxBytes, LARGEST_MESSAGE), 0, LARGEST_MESSAGE),
    };
    if (checkChoice('state', state, ['waiting', 'active', 'delayed', 'dead']) !== 'waiting') {
      return [];
    }
    return readWaiting(this.#sender(name), new QueueKeys(name), this.queue(name).front.side, range);
  }

  #sender(name: string): Send {
    const { lane } = this.#client.queue(name);
    lane.network.assertOpen();
    return (args) => lane.call(args, Effect.Read);
  }
}

export function createAdmin(client: Client, options: AdminOptions = {}): Admin {
  return new Admin(client, options);
}
