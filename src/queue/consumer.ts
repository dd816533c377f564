/**
 * Serves the gets on a list, or on the lists of a getFirst. It pops as many messages as they have
 * room for and never more, and blocks only once a pop has come back short.
 */
import { Limit, type Replies } from '../engine/replies';
import { closedError, type HiqueueError } from '../errors';
import { Command, type Prefix } from '../redis/command';
import type { Route } from '../redis/route';
import { popFirst, type Source } from '../store/lists';
import { Blocker, type BlockerOwner } from './blocker';
import { getChannel, report } from './diagnostics';
import { Pop, type PopOwner } from './pop';
import { putBack } from './put-back';
import type { Taker } from './taker';
import { Takers } from './takers';

/** Keeps each reply, and the time that Redis spends on it, small. */
const MAX_POP = 10_000;
/** The longest that other calls are held for a blocked pop that nobody waits on any more. */
const CANCEL_PATIENCE = 1000;

const NOBODY: readonly Taker[] = [];

export class Consumer implements PopOwner, BlockerOwner {
  private readonly takers: Takers;
  private readonly prefix: Prefix | undefined;
  private blockers: Blocker[] = [];
  /** How many messages the pops in flight have asked for. */
  private asked = 0;
  /** The last pop came back short. */
  private dry = false;
  /** Takers have been added that must not be popped for until `seal`. */
  private open = false;
  private cancelling: NodeJS.Timeout | undefined;

  constructor(
    private readonly route: Route,
    readonly sources: readonly Source[],
    /** The routes of all calls on the sources. */
    private readonly routes: readonly Route[],
  ) {
    this.takers = new Takers(sources, () => this.advance());
    const [{ key, side }] = sources;
    this.prefix = sources.length === 1 ? Command.prefix([`${side}POP`, key]) : undefined;
  }

  get waiting(): number {
    return this.takers.waiting;
  }

  add(taker: Taker): void {
    if (this.takers.demand === 0) this.dry = false;
    this.open = true;
    this.takers.add(taker);
  }

  /** Every call made before the takers has been sent. */
  seal(): void {
    this.open = false;
    this.advance();
  }

  /** Ends the gets that are waiting. Those that do not wait run their course. */
  close(): void {
    for (const taker of this.takers.line.all())
      if (taker.waits) this.takers.fail(taker, closedError());
    this.advance();
  }

  wants(pop: Pop): boolean {
    const first = this.takers.line.first;
    return first !== undefined && first.number <= pop.upTo;
  }

  onPopped(pop: Pop, replies: Replies, at: number): void {
    const { takers } = this;
    this.asked -= pop.count;
    let got = 0;
    const end = replies.after(at);
    let list = pop.nested ? at + Limit.Entry : at;
    for (let source = 0; list < end && source < this.sources.length; source++) {
      const count = replies.count(list);
      if (pop.started > 0) this.announce(pop.started, source, replies, list + Limit.Entry, count);
      takers.deliver(replies, list + Limit.Entry, count, source, this.bound());
      got += count;
      list += (count + 1) * Limit.Entry;
    }
    this.dry = got < pop.count;
    for (const taker of pop.eager) {
      if (taker.done) continue;
      if (this.dry) takers.finish(taker, taker.values);
      else takers.eager.push(taker);
    }
    const first = takers.line.first;
    if (this.dry && first?.holding && first.number <= pop.upTo) takers.finish(first, first.values);
    this.advance();
  }

  onPopFailed(pop: Pop, error: HiqueueError): void {
    const { takers } = this;
    this.asked -= pop.count;
    if (pop.started > 0) {
      report(getChannel, pop.started, { queue: this.sources[0].key, count: 0, bytes: 0, error });
    }
    let told = false;
    // A get that waits for a message also waits for a server.
    let left = error.code === 'NOT_SENT' ? 0 : pop.count;
    while (left > 0) {
      const taker = this.bound() ? takers.line.first!.next : takers.line.first;
      if (taker === undefined || taker.number > pop.upTo) break;
      left -= taker.want;
      told = takers.fail(taker, error) || told;
    }
    for (const taker of pop.eager) if (!taker.done) told = takers.fail(taker, error) || told;
    if (!told && error.code === 'OUTCOME_UNKNOWN') this.route.network.events.onWarning(error);
    this.advance();
  }

  shouldBlock(): boolean {
    return this.waiting > 0 && this.dry && this.asked === 0;
  }

  onMessage(key: string, replies: Replies, at: number, started: number): void {
    const source = this.sources.findIndex((each) => each.key === key);
    if (started > 0) this.announce(started, source, replies, at, 1);
    this.takers.deliver(replies, at, 1, source);
  }

  onBlockFailed(error: HiqueueError, all: boolean): void {
    const waiting = this.takers.line.all().filter((taker) => taker.waits);
    for (const taker of all ? waiting : waiting.slice(0, 1)) this.takers.fail(taker, error);
    if (!all && waiting.length === 0) this.route.network.events.onWarning(error);
  }

  onUnblocked(mayHaveMore: boolean): void {
    if (mayHaveMore) this.dry = false;
    this.advance();
  }

  private get blocked(): boolean {
    return this.blockers.length > 0 && this.blockers.some((blocker) => blocker.blocked);
  }

  /** The taker that a blocked pop is for. */
  private bound(): Taker | undefined {
    const first = this.takers.line.first;
    return first?.waits && this.blocked ? first : undefined;
  }

  /** Does whatever the takers need next. Called after every change. */
  private advance(): void {
    const { takers, blocked } = this;
    if (takers.spare && this.asked === 0) this.returnSpare();
    if (blocked && takers.waiting === 0) this.cancel();
    else if (this.cancelling) this.stopCancelling();
    if (this.open) return;
    if (this.route.network.closed) {
      for (const taker of takers.line.all()) takers.fail(taker, closedError());
    }

    if (takers.eager.length > 0 && takers.eager[0].done) {
      takers.eager = takers.eager.filter((taker) => !taker.done);
    }
    const uncovered = takers.demand - this.asked - (this.bound()?.want ?? 0);
    if (uncovered > 0 && (takers.eager.length > 0 || !(this.dry || blocked))) this.pop(uncovered);
    else if (takers.waiting > 0 && this.asked === 0) this.block();
  }

  private pop(total: number): void {
    const { takers, prefix } = this;
    const { eager } = takers;
    if (eager.length > 0) takers.eager = [];
    this.asked += total;
    for (let left = total; left > 0; left -= MAX_POP) {
      const count = Math.min(left, MAX_POP);
      const command = prefix ? new Command(prefix) : Command.of(popFirst(this.sources, count));
      if (prefix) command.addCount(count);
      const ending = count === left && eager.length > 0 ? eager : NOBODY;
      this.route.send(new Pop(this, command.finish(), !prefix, count, takers.line.latest, ending));
    }
  }

  private block(): void {
    this.dry = true;
    if (this.blockers.length === 0) {
      this.blockers = (['L', 'R'] as const).flatMap((side) => {
        const keys = this.sources.filter((each) => each.side === side).map((each) => each.key);
        return keys.length > 0 ? [new Blocker(this, this.route, side, keys)] : [];
      });
    }
    for (const blocker of this.blockers) blocker.start();
  }

  /** Not before the last pop is back, or its messages would return ahead of older ones. */
  private returnSpare(): void {
    const { takers } = this;
    takers.serveSpare();
    const spare = takers.spare ?? [];
    takers.spare = undefined;
    spare.forEach((messages, source) => {
      if (messages.length > 0) void putBack(this.route, this.sources[source], messages);
    });
  }

  /**
   * Until the blocked pop has ended it could swallow a put, so the lists' other calls are held. It
   * is woken a turn later, since a loop of gets with a timeout will have come back by then.
   */
  private cancel(): void {
    if (this.cancelling) return;
    this.cancelling = setTimeout(() => this.stopCancelling(), CANCEL_PATIENCE);
    for (const route of this.routes) route.pause();
    setImmediate(() => {
      if (this.waiting === 0) for (const blocker of this.blockers) blocker.wake();
    });
  }

  private stopCancelling(): void {
    clearTimeout(this.cancelling);
    this.cancelling = undefined;
    for (const route of this.routes) route.resume();
  }

  private announce(
    started: number,
    source: number,
    replies: Replies,
    at: number,
    count: number,
  ): void {
    if (count === 0) return;
    let bytes = 0;
    for (let i = 0; i < count; i++) bytes += replies.byteLength(at + i * Limit.Entry);
    report(getChannel, started, { queue: this.sources[source].key, count, bytes });
  }
}
