/** The puts of one turn to one end of a list, as one LPUSH or RPUSH. */
import { type Replies, Tag } from '../engine/replies';
import type { HiqueueError } from '../errors';
import { Command, type Prefix } from '../redis/command';
import type { Connection } from '../redis/connection';
import { confirm } from '../redis/durability';
import { Effect, Request } from '../redis/request';
import type { Route } from '../redis/route';
import { putChannel, report, startTiming } from './diagnostics';

export class Push extends Request {
  count = 0;
  /** Messages of the same round that went to the list's other end just before. */
  preceding = 0;
  /** Resolves to the list's length after the whole command. */
  readonly stored: Promise<number>;
  private resolve!: (length: number | Promise<number>) => void;
  private reject!: (error: HiqueueError) => void;
  /** For each put, how the calls before it in its round had changed the length. */
  private readonly changes: number[] = [];
  private answered = 0;
  private bytes = 0;
  private readonly started = startTiming(putChannel);

  constructor(
    private readonly route: Route,
    prefix: Prefix,
    expectedSize: number,
  ) {
    super(new Command(prefix, expectedSize), Effect.Once, true);
    this.stored = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  add(payload: Uint8Array | string): void {
    this.command.add(payload);
    this.count++;
    if (this.started > 0) this.bytes += Buffer.byteLength(payload);
  }

  /** Resolves to the length that the put just added would have seen, had it gone by itself. */
  lengthAfterLast(change: number): Promise<number> {
    this.changes.push(change);
    return this.stored.then(this.nextLength);
  }

  /** A promise runs its reactions in order, so one function serves every put. */
  private readonly nextLength = (length: number): number =>
    Math.max(0, length - this.count - this.preceding + this.changes[this.answered++]) + 1;

  send(): void {
    this.command.finish();
    if (this.count > 0) this.route.send(this);
  }

  fits(replies: Replies, at: number): boolean {
    return replies.tag(at) === Tag.Integer;
  }

  succeed(replies: Replies, at: number, connection: Connection): void {
    const length = replies.integer(at);
    const { network } = this.route;
    this.resolve(
      network.settings.durability ? confirm(network, connection).then(() => length) : length,
    );
    this.announce();
  }

  fail(error: HiqueueError): void {
    this.reject(error);
    this.announce(error);
  }

  private announce(error?: HiqueueError): void {
    if (this.started === 0) return;
    const { count, bytes } = this;
    report(putChannel, this.started, { queue: this.route.key!, count, bytes, error });
  }
}
