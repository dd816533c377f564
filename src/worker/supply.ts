/**
 * Keeps a worker in messages. It claims for the free slots and a moment ahead, from the queue whose
 * turn it is, and gives back what turns out not to be needed soon.
 */
import type { Replies } from '../engine/replies';
import type { HiqueueError } from '../errors';
import { Fifo } from '../fifo';
import type { Claimed } from '../store/claim';
import type { Batch } from './batch';
import { Holder, type HolderOwner, type Place } from './holder';
import type { WorkSettings } from './options';
import { Pace } from './pace';
import { Rota } from './rota';

export interface Source<T> extends Place {
  read(replies: Replies, at: number): T;
}

export interface Message<T> {
  readonly holder: Holder;
  readonly batch: Batch;
  readonly index: number;
  readonly queue: string;
  readonly value: T;
}

export interface SupplyOwner {
  /** How many more messages could start at once. */
  readonly free: number;
  /** Messages have come. It is called from inside a reply, where no handler may run. */
  onSupplied(): void;
  onChange(): void;
  onUndecodable(message: Message<undefined>, cause: unknown): void;
  onLost(holder: Holder, queue: string): void;
  onError(error: HiqueueError): void;
}

/** A message that has not started in this time is given back for another worker. */
export const STALE = 50;

export class Supply<T> implements HolderOwner {
  readonly staying = true;
  readonly pace: Pace;
  /** Messages claimed and not started. */
  count = 0;
  private readonly holders: Holder[];
  private readonly buffers: Fifo<Message<T>>[];
  private readonly claiming: Rota;
  private readonly starting: Rota;
  private closed = false;

  constructor(
    private readonly sources: readonly Source<T>[],
    weights: readonly number[] | undefined,
    private readonly settings: WorkSettings,
    private readonly owner: SupplyOwner,
  ) {
    this.pace = new Pace(settings.concurrency * settings.size);
    this.holders = sources.map((source) => this.open(source));
    this.buffers = sources.map(() => new Fifo());
    this.claiming = new Rota(sources.length, weights);
    this.starting = new Rota(sources.length, weights);
  }

  /** The buffer whose turn it is, if any has a message. */
  next(): Fifo<Message<T>> {
    const { buffers } = this;
    if (buffers.length === 1) return buffers[0];
    const index = this.starting.next(this.isStocked);
    this.starting.charge(index, 1);
    return buffers[index];
  }

  /** Claims, or waits, for as many messages as there is room for. */
  refill(): void {
    if (this.closed) return;
    const { holders, pace } = this;
    pace.update();
    // Twice ahead, so that one lot is on its way while the other is being worked.
    let room = this.owner.free + 2 * pace.ahead - this.count;
    for (const holder of holders) room -= holder.asked;
    for (const holder of holders) {
      if (!holder.dry) continue;
      if (room > 0) holder.wait(holders.length === 1 ? room : 1);
      else if (!holder.watching) holder.dry = false;
    }
    const lot = this.settings.concurrency * this.settings.size + pace.ahead;
    while (room >= Math.max(1, pace.ahead)) {
      const index = this.claiming.next(this.mayHaveMore);
      if (index < 0) break;
      const asked = holders[index].claim(
        Math.min(room, this.claiming.share(index, lot, this.mayHaveMore)),
      );
      if (asked === 0) break;
      this.claiming.charge(index, asked);
      room -= asked;
    }
  }

  flushNow(): void {
    for (const holder of this.holders) holder.flushNow();
  }

  /** Gives back the stale messages that no slot is free for. Returns true until that is done. */
  shed(now: number): boolean {
    let keep = this.owner.free;
    let unfinished = false;
    this.buffers.forEach((buffer, index) => {
      const stale = buffer.length > keep && now - buffer.first!.batch.arrived >= STALE;
      const holder = this.holders[index];
      if (stale) this.pace.reset();
      // A wait would only take them again. Messages on their way are younger, and would pass them.
      if (stale && holder.watching) holder.cancelWait();
      else if (stale && holder.asked === 0) this.giveBack(buffer, keep);
      unfinished ||= stale || holder.settler.returns;
      keep = Math.max(0, keep - buffer.length);
    });
    return unfinished;
  }

  /** Resolves once the running messages have been settled too. */
  async close(): Promise<void> {
    this.closed = true;
    for (const buffer of this.buffers) this.giveBack(buffer, 0);
    await Promise.all(this.holders.map((holder) => holder.close()));
  }

  /** For a server that could not be told of the close. */
  abandon(): void {
    for (const holder of this.holders) holder.finish();
  }

  onClaimed(holder: Holder, batch: Batch, claimed: Claimed): void {
    const which = this.holders.indexOf(holder);
    const source = this.sources[which];
    const buffer = this.buffers[which];
    const queue = source.lane.key;
    this.count += batch.count;
    if (batch.count > 1 && !holder.dry) {
      this.refill();
      holder.flushNow();
    }
    for (let index = 0; index < batch.count; index++) {
      try {
        const value = source.read(claimed.replies, claimed.at(index));
        buffer.push({ holder, batch, index, queue, value });
      } catch (cause) {
        this.count--;
        this.owner.onUndecodable({ holder, batch, index, queue, value: undefined }, cause);
      }
    }
    this.owner.onSupplied();
  }

  onChange(): void {
    this.owner.onChange();
  }

  onLost(holder: Holder): void {
    const which = this.holders.indexOf(holder);
    this.count -= this.buffers[which].drain().length;
    if (!this.closed) this.holders[which] = this.open(this.sources[which]);
    this.owner.onLost(holder, this.sources[which].lane.key);
  }

  onError(error: HiqueueError): void {
    this.owner.onError(error);
  }

  private readonly isStocked = (index: number): boolean => this.buffers[index].length > 0;

  private readonly mayHaveMore = (index: number): boolean => {
    const holder = this.holders[index];
    return !holder.dry && !holder.resting && !holder.stuck;
  };

  private open(source: Source<T>): Holder {
    return new Holder(source, this.settings, this.settings.concurrency, this);
  }

  private giveBack(buffer: Fifo<Message<T>>, keep: number): void {
    const messages = buffer.drain();
    for (const { holder, batch, index } of messages.splice(keep)) {
      holder.release(batch, index);
      this.count--;
    }
    buffer.prepend(messages);
  }
}
