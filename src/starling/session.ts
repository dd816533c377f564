import type { Command, Delete, Get, Mode, Put } from './command';
import type { Hub } from './hub';
import { LATEST_EXPIRY, wrap } from './item';
import type { Lane } from './lane';
import type { Line, Taken, Ticket } from './line';
import type { Outbox, Slot } from './outbox';

/** The longest expiry that memcached reads as relative, in seconds. */
const THIRTY_DAYS = 30 * 24 * 60 * 60;

/**
 * Runs one connection's commands so that they take effect in order. Puts and plain gets overlap,
 * because a lane keeps them in order. Any other command runs alone.
 */
export class Session {
  private readonly open = new Map<string, { lane: Lane; taken: Taken }>();
  private waiting: { line: Line; ticket: Ticket } | undefined;
  /** Puts in flight to one queue, less the gets that came after them. */
  private credit = { lane: undefined as Lane | undefined, count: 0 };
  /** A get in flight may find its queue empty, so a later put must not overtake it. */
  private exposed = false;
  /** The client will read an error in place of its next reply, and may hang up on seeing it. */
  private outOfStep = false;
  /** A get here may have to wait for memory, so later ones elsewhere must not use it up. */
  private bulky: Lane | undefined;
  private mayWait = true;

  mayTake = true;
  /** How many commands have been started and have no reply yet. */
  running = 0;
  /** Whether a command is running that nothing may overlap. */
  exclusive = false;

  constructor(
    private readonly hub: Hub,
    private readonly outbox: Outbox,
    private readonly onReply: () => void,
  ) {}

  /** Whether a get is waiting for an item, or may be about to. */
  get isWaiting(): boolean {
    return this.waiting !== undefined;
  }

  /** Returns false if the command has to be offered again after earlier ones have finished. */
  start(command: Command, data: Buffer): boolean {
    if (command.kind === 'answer') {
      this.outbox.add().text = command.text;
      this.outOfStep ||= command.unexpected === true;
    } else if (command.kind === 'put') {
      if (this.exposed) return false;
      this.put(command, data);
    } else if (command.kind === 'get' && isPlain(command)) {
      if (this.bulky && this.bulky !== this.hub.lanes.get(command.queue)) return false;
      this.get(command);
    } else {
      if (this.running > 0) return false;
      this.exclusive = true;
      if (command.kind === 'get') this.get(command);
      else if (command.kind === 'delete') this.perform(() => this.delete(command));
      else this.perform((slot) => this.stats(slot));
    }
    return true;
  }

  /** Ends the current wait early. */
  hurry(): void {
    this.waiting?.line.hurry(this.waiting.ticket);
  }

  /**
   * The client has sent its last byte. It may still read, but one that was waiting has most likely
   * left: nothing more is taken for it, and no get that would wait takes anything.
   */
  inputEnded(): void {
    this.mayWait = false;
    if (this.waiting) this.stopTaking();
  }

  stopTaking(): void {
    this.mayTake = false;
    this.hurry();
    for (const lane of this.outbox.awaited()) lane.withdraw();
  }

  releaseOpenItems(): void {
    for (const { lane, taken } of this.open.values()) lane.giveBack(taken);
    this.open.clear();
  }

  private put(command: Put, data: Buffer): void {
    const { hub, credit } = this;
    const lane = hub.lane(command.queue);
    const message = wrap(data, command.flags, this.deadline(command.expiry));
    const slot = this.begin(message.length);
    const { stored } = command;
    hub.counters.cmd_set++;
    hub.inbound.charge(message.length);
    credit.count = (credit.lane === lane ? credit.count : 0) + (command.expiry === 0 ? 1 : 0);
    credit.lane = lane;
    lane.put(message, (error) => {
      hub.inbound.refund(message.length);
      if (error && stored === '') this.outOfStep = true;
      this.finish(slot, error ? this.failure(error) : stored);
    });
  }

  private deadline(expiry: number): number {
    if (expiry === 0) return 0;
    if (expiry < 0) return 1;
    const from = expiry <= THIRTY_DAYS ? Math.floor(this.hub.clock.now()) : 0;
    return Math.min(from + expiry * 1000, LATEST_EXPIRY);
  }

  private get(command: Get): void {
    const lane = this.hub.lane(command.queue);
    const slot = this.begin(lane.expectedSize, lane);
    this.hub.counters.cmd_get++;
    if (lane.hasLargeItems) this.bulky = lane;
    if (this.credit.lane === lane && this.credit.count > 0) this.credit.count--;
    else this.exposed = true;

    const open = command.settle && this.open.get(command.queue);
    if (!open) return this.fetch(command, lane, slot);
    this.open.delete(command.queue);
    // The next item's claim follows the confirmation to Redis, so they can share the trip.
    if (command.mode) {
      lane.settle(open.taken, 'ack', (error) => {
        if (error) this.hub.report('An item was not confirmed', error);
      });
      return this.fetch(command, lane, slot);
    }
    lane.settle(open.taken, command.settle === 'close' ? 'ack' : 'release', (error) =>
      error ? this.fail(command, slot, error) : this.fetch(command, lane, slot),
    );
  }

  private fetch(command: Get, lane: Lane, slot: Slot): void {
    const { mode, timeout } = command;
    if (timeout > 0 && !this.mayWait) this.mayTake = false;
    const { outOfStep } = this;
    if (!command.shared || command.miss !== '') this.outOfStep = false;
    if (!mode) return this.finish(slot, command.miss);
    if (!this.mayTake || outOfStep) return this.deliver(command, lane, slot, undefined);
    if (mode === 'open' && this.open.has(command.queue)) {
      const text = 'CLIENT_ERROR an item of this queue is open: /close or /abort it first\r\n';
      return this.finish(slot, command.shared ? command.miss : text);
    }
    this.join(mode, command, lane, slot);
  }

  private join(mode: Mode, command: Get, lane: Lane, slot: Slot): void {
    const line = lane.line(mode);
    const ticket: Ticket = {
      owner: this,
      timeout: command.timeout,
      timer: undefined,
      done: (taken, error) => {
        const abandoned = this.waiting !== undefined && !this.mayTake;
        this.waiting = undefined;
        if (error) return this.fail(command, slot, error);
        if (taken && abandoned) lane.giveBack(taken);
        this.deliver(command, lane, slot, abandoned ? undefined : taken);
      },
    };
    if (command.timeout > 0) this.waiting = { line, ticket };
    line.join(ticket);
  }

  private deliver(command: Get, lane: Lane, slot: Slot, taken: Taken | undefined): void {
    const { counters, clock } = this.hub;
    if (!taken) {
      counters.get_misses++;
      return this.finish(slot, command.miss);
    }
    const { item } = taken;
    counters.get_hits++;
    if (taken.delivery) this.open.set(command.queue, { lane, taken });
    else slot.taken = taken;
    if (command.trailer !== undefined) this.outbox.attach(slot, item.data, command.trailer);
    this.finish(slot, command.heading(item, item.expiresAt && clock.now()));
  }

  private async delete({ queue, deleted, missing }: Delete): Promise<string> {
    return (await this.hub.lane(queue).delete()) ? deleted : missing;
  }

  private async stats(slot: Slot): Promise<string> {
    this.outbox.attach(slot, await this.hub.statistics.report(), 'END\r\n');
    return '';
  }

  private perform(work: (slot: Slot) => Promise<string>): void {
    const slot = this.begin(0);
    work(slot).then(
      (text) => this.finish(slot, text),
      (error) => this.finish(slot, this.failure(error)),
    );
  }

  private begin(expectedBytes: number, lane?: Lane): Slot {
    this.running++;
    return this.outbox.add(expectedBytes, lane);
  }

  private finish(slot: Slot, text: string): void {
    slot.text = text;
    if (--this.running === 0) {
      this.exclusive = this.exposed = false;
      this.credit.count = 0;
      this.bulky = undefined;
    }
    this.onReply();
  }

  private fail(command: Get, slot: Slot, error: unknown): void {
    const text = this.failure(error);
    this.finish(slot, command.shared ? command.miss : text);
  }

  private failure(error: unknown): string {
    // The cause can quote a queue's name, and must stay one line of text.
    const cause = this.hub.report('A request failed', error).replace(/[^ -~]+/g, '?');
    return `SERVER_ERROR ${cause}\r\n`;
  }
}

function isPlain({ mode, settle, timeout }: Get): boolean {
  return mode === 'take' && settle === undefined && timeout === 0;
}
