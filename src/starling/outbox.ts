import type { Channel } from './channel';
import type { Hub } from './hub';
import type { Lane } from './lane';
import type { Taken } from './line';

/** A reply's place in the order of replies. */
export class Slot {
  /** Undefined until the reply is known. */
  text: string | undefined = undefined;
  data: Buffer | undefined = undefined;
  trailer = '';
  /** The item to give back if this reply is never written. */
  taken: Taken | undefined = undefined;
  next: Slot | undefined = undefined;

  constructor(
    readonly cost: number,
    readonly lane: Lane | undefined,
  ) {}

  get size(): number {
    return this.text!.length + (this.data?.length ?? 0) + this.trailer.length;
  }
}

/** Roughly the memory that a request holds besides its item. */
const SLOT_BYTES = 1024;
const MAX_LOAD = 2 * 1024 * 1024;
/** Replies are gathered here for one write at a time. A larger one is written where it lies. */
const output = Buffer.allocUnsafeSlow(128 * 1024);

/** Writes one connection's replies in order, and only as fast as the client reads them. */
export class Outbox {
  /** Replies not yet written in full. Those before `unsent` are in the socket's hands. */
  private first: Slot | undefined;
  private unsent: Slot | undefined;
  private last: Slot | undefined;
  private load = 0;
  /** Whether a write is waiting for the client to read. */
  blocked = false;

  constructor(
    private readonly channel: Channel,
    private readonly hub: Hub,
    private readonly onUnblocked: () => void,
  ) {}

  get empty(): boolean {
    return this.first === undefined;
  }

  /** When shared memory runs short, each connection is held to one request at a time. */
  get hasRoom(): boolean {
    const { inbound, outbound } = this.hub;
    return this.empty || !(this.blocked || this.load >= MAX_LOAD || inbound.full || outbound.full);
  }

  /** The lanes that replies are awaited from. */
  *awaited(): Generator<Lane> {
    for (let slot = this.unsent; slot; slot = slot.next) {
      if (slot.text === undefined && slot.lane) yield slot.lane;
    }
  }

  add(expectedBytes = 0, lane?: Lane): Slot {
    const slot = new Slot(SLOT_BYTES + expectedBytes, lane);
    this.load += slot.cost;
    this.hub.inbound.charge(SLOT_BYTES);
    if (this.last) this.last.next = slot;
    this.last = slot;
    this.first ??= slot;
    this.unsent ??= slot;
    return slot;
  }

  attach(slot: Slot, data: Buffer, trailer: string): void {
    slot.data = data;
    slot.trailer = trailer;
    this.hub.outbound.charge(data.length);
  }

  /** Writes the replies that are ready. Returns whether that made room. */
  flush(): boolean {
    const { first } = this;
    while (!this.blocked && this.unsent?.text !== undefined && this.channel.socket.writable) {
      this.write(this.unsent);
    }
    return this.first !== first;
  }

  /** For a closed socket, once every reply is known: returns the items that it never took. */
  abandon(): void {
    for (let slot = this.first; slot; slot = slot.next) {
      if (slot.taken) slot.lane?.giveBack(slot.taken);
    }
    this.release((this.unsent = undefined));
    this.blocked = false;
  }

  private write(first: Slot): void {
    let length = 0;
    let slot: Slot | undefined = first;
    for (; slot?.text !== undefined && length + slot.size <= output.length; slot = slot.next) {
      length = copyText(slot.text, length);
      if (!slot.data) continue;
      output.set(slot.data, length);
      length = copyText(slot.trailer, length + slot.data.length);
    }
    if (slot === first) {
      this.unsent = first.next;
      this.hub.counters.bytes_written += first.size;
      return this.block([first.text!, first.data ?? '', first.trailer]);
    }
    this.unsent = slot;
    this.hub.counters.bytes_written += length;
    const taken = length > 0 ? this.channel.tryWrite(output, length) : 0;
    if (taken === length) this.release(slot);
    else this.block([Buffer.from(output.subarray(taken, length))]);
  }

  private block(pieces: (Buffer | string)[]): void {
    const { unsent } = this;
    this.blocked = true;
    this.channel.write(pieces, () => {
      this.blocked = false;
      this.release(unsent);
      this.onUnblocked();
    });
  }

  private release(until: Slot | undefined): void {
    for (let slot = this.first; slot && slot !== until; slot = slot.next) {
      this.load -= slot.cost;
      this.hub.inbound.refund(SLOT_BYTES);
      if (slot.data) this.hub.outbound.refund(slot.data.length);
    }
    this.first = until;
    if (!until) this.last = undefined;
  }
}

/** Replies are short, and for those a loop is quicker than a call to `Buffer.write`. */
function copyText(text: string, at: number): number {
  for (let index = 0; index < text.length; index++) output[at++] = text.charCodeAt(index);
  return at;
}
