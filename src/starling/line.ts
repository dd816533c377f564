import type { Delivery } from '../index';
import type { Budget } from './budget';
import type { StarlingItem } from './item';

/** An item that has come from Redis and is on its way to a client. */
export interface Taken {
  item: StarlingItem;
  /** The message, if it was removed from the queue and so must go back if it cannot be sent. */
  removed?: Buffer;
  delivery?: Delivery<Buffer>;
}

export interface Fetched {
  taken: Taken[];
  /** Whether the queue ran out, as opposed to some items having expired. */
  drained: boolean;
}

/** What a line needs from its queue. */
export interface Source {
  /** Fetches up to `max` items. With a signal it waits for the first. */
  fetch(max: number, signal?: AbortSignal): Promise<Fetched>;
  /** Called when a fetch has found nothing but expired items. */
  dropExpired(): Promise<void>;
  giveBack(taken: Taken): void;
  /** Asks for the line's `advance` to be called at the end of this turn of the event loop. */
  schedule(): void;
  /** Has `advance` called now, after the writes that must precede it. */
  flush(): void;
  /** The size to expect of the next items. */
  expectedSize(): number;
}

/** One get's place in a line. `done` is called exactly once. */
export interface Ticket {
  readonly owner: { readonly mayTake: boolean };
  timeout: number;
  timer: NodeJS.Timeout | undefined;
  done: (taken: Taken | undefined, error?: unknown) => void;
}

/** Sizes are known only afterwards, so this bounds the cost of large items that follow small ones. */
const MAX_BATCH = 64;
const MAX_BATCH_BYTES = 4 * 1024 * 1024;
/** Items this small flow even while slow readers hold the whole budget. */
export const SMALL_ITEM = 4096;

/**
 * The gets of all connections on one queue, served in order. One fetch is in flight for those
 * that want what is there now, and one for those that found nothing and are waiting.
 */
export class Line {
  private trying: Ticket[] = [];
  private readonly waiting = new Set<Ticket>();
  private fetching = false;
  private used = false;
  private withdrawals = false;
  private wait: { count: number; controller: AbortController } | undefined;
  /** Kept from one wait to the next, until it is used. */
  private controller: AbortController | undefined;

  constructor(
    private readonly source: Source,
    private readonly budget: Budget,
  ) {}

  get idle(): boolean {
    return this.trying.length === 0 && this.waiting.size === 0 && !this.wait;
  }

  /** Whether any get has been in the line since the last call. */
  checkUse(): boolean {
    const { used } = this;
    this.used = !this.idle;
    return used;
  }

  join(ticket: Ticket): void {
    this.used = true;
    this.trying.push(ticket);
    if (!this.fetching) this.source.schedule();
  }

  /** Ends the ticket's wait now, or keeps it from starting. */
  hurry(ticket: Ticket): void {
    ticket.timeout = 0;
    if (!this.waiting.has(ticket)) return;
    this.leave(ticket, undefined);
    if (this.wait && this.wait.count > this.waiting.size) this.wait.controller.abort();
  }

  /** Has the gets whose owners may no longer take answered as misses, without waiting for memory. */
  withdraw(): void {
    this.withdrawals = true;
    this.source.schedule();
  }

  advance(): void {
    if (!this.fetching && this.withdrawals) {
      const { trying } = this;
      this.withdrawals = false;
      this.trying = trying.filter(({ owner }) => owner.mayTake);
      for (const ticket of trying) if (!ticket.owner.mayTake) ticket.done(undefined);
    }
    if (!this.fetching && this.trying.length > 0 && this.admitted()) void this.serveTrying();
    if (!this.wait && this.waiting.size > 0 && this.admitted()) void this.serveWaiting();
  }

  private readonly retry = (): void => this.source.flush();

  private admitted(): boolean {
    return this.source.expectedSize() <= SMALL_ITEM || this.budget.admits(this.retry);
  }

  private batchSize(wanted: number): number {
    return Math.min(wanted, MAX_BATCH, Math.ceil(MAX_BATCH_BYTES / this.source.expectedSize()));
  }

  private async serveTrying(): Promise<void> {
    // Gets that join later may follow a put that this fetch does not see.
    const present = this.trying.length;
    const count = this.batchSize(present);
    const expected = count * this.source.expectedSize();
    this.fetching = true;
    this.budget.charge(expected);
    let fetched: Fetched = { taken: [], drained: true };
    let failure: unknown;
    try {
      const found = await this.source.fetch(count);
      if (found.taken.length === 0 && !found.drained) await this.source.dropExpired();
      fetched = found;
    } catch (error) {
      failure = error;
    }
    const { taken, drained } = fetched;
    this.trying.splice(0, drained ? present : taken.length).forEach((ticket, index) => {
      if (index < taken.length) ticket.done(taken[index]);
      else if (failure || ticket.timeout === 0) ticket.done(undefined, failure);
      else {
        this.waiting.add(ticket);
        ticket.timer = setTimeout(() => this.hurry(ticket), ticket.timeout);
      }
    });
    this.budget.refund(expected);
    this.fetching = false;
    if (!this.idle) this.source.schedule();
  }

  private async serveWaiting(): Promise<void> {
    // Never ask for more than can be handed out. Asking for half lets the other half time out
    // before the wait has to be called off and made again.
    const count = this.batchSize(Math.ceil(this.waiting.size / 2));
    if (!this.controller || this.controller.signal.aborted) this.controller = new AbortController();
    const { controller } = this;
    this.wait = { count, controller };
    try {
      const { taken } = await this.source.fetch(count, controller.signal);
      this.wait = undefined;
      const tickets = this.waiting.values();
      for (const each of taken) {
        const next = tickets.next();
        if (next.done) this.source.giveBack(each);
        else this.leave(next.value, each);
      }
    } catch (error) {
      this.wait = undefined;
      if (!controller.signal.aborted) {
        for (const ticket of this.waiting) this.leave(ticket, undefined, error);
      }
    }
    if (!this.idle) this.source.schedule();
  }

  private leave(ticket: Ticket, taken: Taken | undefined, error?: unknown): void {
    this.waiting.delete(ticket);
    clearTimeout(ticket.timer);
    ticket.done(taken, error);
  }
}
