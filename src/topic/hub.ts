/** One client's publishing and subscribing. */
import { checkFunction, checkInteger, checkName, invalid, wrong } from '../arguments';
import { type Replies, Tag } from '../engine/replies';
import { closedError, type HiqueueError } from '../errors';
import type { Format } from '../queue/codec';
import { Command, type Prefix } from '../redis/command';
import type { Network } from '../redis/network';
import { Effect, Request } from '../redis/request';
import { Route } from '../redis/route';
import { type Kind, Subscriber, TOPIC_SLOT } from './subscriber';
import { Subscription, type TopicHandler } from './subscription';

export interface Interest {
  topics?: readonly string[];
  /** Redis's glob patterns, such as `news.*`. */
  patterns?: readonly string[];
}

export interface BacklogOptions {
  /** How much may wait for a slow handler or loop before the oldest is dropped. Default 64 MiB. */
  maxBacklogBytes?: number;
}

const MAX_NAMES = 100_000;
/** This many are written at once, so that Redis works on them while JavaScript makes the next. */
const EARLY_FLUSH = 128;

class Publication extends Request {
  readonly receivers: Promise<number>;
  fail!: (error: HiqueueError) => void;
  private resolve!: (receivers: number) => void;

  constructor(command: Command) {
    super(command, Effect.Once, true);
    this.receivers = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.fail = reject;
    });
  }

  fits(replies: Replies, at: number): boolean {
    return replies.tag(at) === Tag.Integer;
  }

  succeed(replies: Replies, at: number): void {
    this.resolve(replies.integer(at));
  }
}

function checkNames(kind: Kind, names: readonly string[] = []): [Kind, string][] {
  if (!Array.isArray(names) || names.length > MAX_NAMES) {
    throw wrong(`${kind}s`, `an array of up to ${MAX_NAMES} strings`, names);
  }
  return [...new Set(names)].map((name) => [kind, checkName(`A ${kind}`, name)]);
}

export class Hub {
  readonly subscriber: Subscriber;
  /** One for all topics, so that a client's messages keep their order across them. */
  private readonly route: Route;
  private readonly subscriptions = new Set<{ unsubscribe(): Promise<void> }>();
  private published = 0;
  private closed = false;

  constructor(private readonly network: Network) {
    this.subscriber = new Subscriber(network);
    this.route = new Route(network, undefined, TOPIC_SLOT);
  }

  publish(prefix: Prefix, payload: Uint8Array | string): Promise<number> {
    this.network.assertOpen();
    const command = new Command(prefix, Math.min(payload.length, 2 ** 29));
    command.add(payload);
    const publication = new Publication(command.finish());
    this.route.send(publication);
    if (++this.published % EARLY_FLUSH === 0) this.route.flush();
    return publication.receivers;
  }

  subscribe<T>(
    { topics, patterns }: Interest,
    handler: TopicHandler<T> | undefined,
    format: Format<T>,
    { maxBacklogBytes = 2 ** 26 }: BacklogOptions,
  ): Promise<Subscription<T>> {
    const { network, subscriptions } = this;
    if (this.closed) throw closedError();
    if (handler !== undefined) checkFunction('The handler', handler);
    checkInteger('maxBacklogBytes', maxBacklogBytes, 1, Number.MAX_SAFE_INTEGER);
    const names = [...checkNames('topic', topics), ...checkNames('pattern', patterns)];
    if (names.length === 0) throw invalid('A subscription needs a topic or a pattern.');
    const plan = { names, format, handler, maxBacklogBytes };
    const subscription: Subscription<T> = new Subscription(this.subscriber, plan, () =>
      subscriptions.delete(subscription),
    );
    subscriptions.add(subscription);
    return subscription.start(network.settings.connectTimeout + network.settings.holdTimeout);
  }

  /** Publishing goes on, for the handlers that the client still waits for. */
  close(): void {
    this.closed = true;
    for (const subscription of this.subscriptions) void subscription.unsubscribe();
  }
}
