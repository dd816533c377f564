/** The calls that the page makes, each on top of the admin API. */
import type { Admin } from '../admin';
import type { Client } from '../index';
import { HttpError, type Survey } from '../monitor';
import {
  type Changes,
  isWorked,
  MESSAGE_BYTES,
  type MessageRow,
  PAGE_MESSAGES,
  PAGE_WORKER_QUEUES,
  PREVIEW_BYTES,
  type Reads,
  type State,
  type WorkerRow,
} from './protocol';
import { RateMeter } from './rates';

type Served<Calls extends Record<keyof Calls, (query: never) => unknown>> = {
  [K in keyof Calls]: (query: URLSearchParams) => Promise<ReturnType<Calls[K]>>;
};

export interface Source {
  client: Client;
  admin: Admin;
  survey: Survey;
  readOnly: boolean;
  refresh: number;
}

function field(query: URLSearchParams, name: string): string {
  const value = query.get(name);
  if (value) return value;
  throw new HttpError(400, `The request has no "${name}".`);
}

function offsetOf(query: URLSearchParams): number {
  const text = query.get('offset') ?? '0';
  if (/^\d{1,10}$/.test(text)) return Number(text);
  throw new HttpError(400, '"offset" must be a whole number.');
}

/** A request can reach only the queues that the dashboard shows. */
async function queueOf({ survey }: Source, query: URLSearchParams): Promise<string> {
  const name = field(query, 'queue');
  if (await survey.includes(name)) return name;
  throw new HttpError(404, 'The dashboard has no queue of that name.');
}

export function reads(source: Source): Served<Reads> {
  const { client, admin, survey, readOnly, refresh } = source;
  const meter = new RateMeter(refresh);

  const messages =
    (limit: number, maxBytes: number) =>
    async (query: URLSearchParams): Promise<MessageRow[]> => {
      const state = field(query, 'state') as State;
      const range = { offset: offsetOf(query), limit, maxBytes };
      const page = await admin.messages(await queueOf(source, query), state, range);
      return page.map(({ bytes, ...facts }) => ({ ...facts, data: bytes.toString('base64') }));
    };

  const workersOf = async (queue: string): Promise<WorkerRow[]> => {
    const workers = await admin.workers(queue, { limit: 1, maxBytes: 0 });
    return workers.map((worker) => ({ ...worker, queue, messages: undefined }));
  };

  return {
    async overview() {
      const snapshot = await survey.read();
      const rates = meter.update(snapshot);
      const queues = snapshot.queues.map(
        ({ name, waiting, active, delayed, dead, workers, paused }) => ({
          ...{ name, waiting, active, delayed, dead, workers, paused },
          rates: rates.get(name),
        }),
      );
      return { ...snapshot, queues, address: client.address, readOnly, refresh };
    },
    messages: messages(PAGE_MESSAGES, PREVIEW_BYTES),
    message: messages(1, MESSAGE_BYTES),
    async workers(query) {
      if (query.has('queue')) return workersOf(await queueOf(source, query));
      const offset = offsetOf(query);
      const worked = (await survey.read()).queues.filter(isWorked);
      const page = worked.slice(offset, offset + PAGE_WORKER_QUEUES);
      return (await Promise.all(page.map(({ name }) => workersOf(name)))).flat();
    },
  };
}

export function changes(source: Source): Served<Changes> {
  type Change = (queue: ReturnType<Admin['queue']>, query: URLSearchParams) => Promise<unknown>;
  const on =
    (change: Change) =>
    async (query: URLSearchParams): Promise<number> => {
      const result = await change(source.admin.queue(await queueOf(source, query)), query);
      source.survey.changed();
      return Number(result ?? 1);
    };
  return {
    pause: on((queue) => queue.pause()),
    resume: on((queue) => queue.resume()),
    clear: on((queue) => queue.clear()),
    retry: on((queue, query) => queue.dead.retry(field(query, 'id'))),
    remove: on((queue, query) => queue.dead.remove(field(query, 'id'))),
    retryAll: on((queue) => queue.dead.retryAll()),
    removeAll: on((queue) => queue.dead.removeAll()),
  };
}
