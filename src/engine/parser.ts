/** The fallback's RESP2 parser. It accepts and refuses exactly what native/parser.cc does. */
import { Limit, Replies, Tag } from './replies';

/** Parses a stream that someone else reads. */
export interface Reader {
  readonly midReply: boolean;
  /** Passes on the replies that `chunk` completes. Returns false once the stream is malformed. */
  feed(chunk: Buffer, size: number): boolean;
}

const enum Byte {
  Lf = 10,
  Cr = 13,
  Dollar = 36,
  Star = 42,
  Plus = 43,
  Minus = 45,
  Zero = 48,
  Colon = 58,
}

const NOTHING = Buffer.alloc(0);
const TAPE_LENGTH = 256 * Limit.Entry;

export class Parser implements Reader {
  private tape = new Int32Array(TAPE_LENGTH);
  private tapeEnd = 0;
  private blobs: Buffer[] = [];
  /** How much of the tape, the blobs and the bytes belongs to finished replies. */
  private wholeTape = 0;
  private wholeBlobs = 0;
  private wholeBytes = 0;
  /** Elements still to come in each open array. */
  private readonly open: number[] = [];
  /** The unfinished reply's bytes, parsed up to `position`. */
  private kept = NOTHING;
  private keptSize = 0;
  private position = 0;
  /** No line ends in this many bytes of the unfinished item. */
  private searched = 0;
  private blob: Buffer | undefined;
  private blobFilled = 0;
  private failed = false;

  constructor(private readonly onReplies: (replies: Replies) => void) {}

  get midReply(): boolean {
    return !this.failed && (this.keptSize > 0 || this.blob !== undefined);
  }

  feed(chunk: Buffer, size: number): boolean {
    if (this.failed) return false;
    const start = this.blob ? this.fillBlob(chunk, 0, size) : 0;
    let bytes = chunk;
    let end = size;
    if (this.keptSize > 0) {
      this.keep(chunk, start, size);
      bytes = this.kept;
      end = this.keptSize;
    } else {
      this.position = this.wholeBytes = start;
    }
    end = this.parse(bytes, end);
    if (end - this.wholeBytes > Limit.Reply) this.fail();
    if (this.wholeTape > 0) {
      this.onReplies(new Replies(this.tape, this.wholeTape, bytes, this.wholeBytes, this.blobs));
    }
    if (this.wholeTape > 0 || bytes === chunk) this.dropWhole(bytes, end);
    else this.keptSize = end;
    return !this.failed;
  }

  private keep(bytes: Buffer, start: number, end: number): void {
    const needed = this.keptSize + end - start;
    if (needed > this.kept.length) {
      const grown = Buffer.allocUnsafeSlow(Math.max(needed * 2, 1024));
      this.kept.copy(grown, 0, 0, this.keptSize);
      this.kept = grown;
    }
    this.keptSize += bytes.copy(this.kept, this.keptSize, start, end);
  }

  /** Keeps only the unfinished reply, whose entries then count from its own start. */
  private dropWhole(bytes: Buffer, end: number): void {
    const { tape, wholeTape, wholeBlobs, wholeBytes } = this;
    const tapeEnd = this.tapeEnd;
    this.keptSize = this.tapeEnd = this.wholeTape = this.wholeBlobs = this.wholeBytes = 0;
    this.position -= wholeBytes;
    if (this.kept.length > 1 << 21) this.kept = NOTHING;
    if (tape.length > 1 << 18) this.tape = new Int32Array(TAPE_LENGTH);
    if (wholeBlobs > 0) this.blobs = this.blobs.slice(wholeBlobs);
    if (end > wholeBytes) this.keep(bytes, wholeBytes, end);
    for (let at = wholeTape; at < tapeEnd; at += Limit.Entry) {
      const tag: Tag = tape[at];
      const shift = tag >= Tag.Bulk ? wholeBytes : 0;
      this.append(
        tag,
        tape[at + 1] - (tag === Tag.Blob ? wholeBlobs : shift),
        tape[at + 2] - shift,
      );
    }
  }

  private fillBlob(bytes: Buffer, start: number, end: number): number {
    const copied = bytes.copy(this.blob!, this.blobFilled, start, end);
    this.blobFilled += copied;
    return copied;
  }

  /** Parses from `position`. Returns `end`, less the bytes that went into an unfinished blob. */
  private parse(bytes: Buffer, end: number): number {
    let at = this.position;
    while (at < end && !this.failed) {
      const next = this.blob ? this.endBlob(bytes, at, end) : this.item(bytes, at, end);
      if (next < 0) break;
      at = next;
      this.searched = 0;
      if (this.blob) {
        at += this.fillBlob(bytes, at, end);
        if (at === end) end = at = next;
      } else if (this.open.length === 0) {
        this.wholeTape = this.tapeEnd;
        this.wholeBlobs = this.blobs.length;
        this.wholeBytes = at;
      }
    }
    this.position = at;
    return end;
  }

  /** This and the methods below return where the next item starts, or -1 to wait or to fail. */
  private item(bytes: Buffer, at: number, end: number): number {
    const type: Byte = bytes[at];
    if (type !== Byte.Dollar && type !== Byte.Star && type !== Byte.Colon) {
      return type === Byte.Plus || type === Byte.Minus ? this.line(bytes, at, end) : this.fail();
    }
    // Nearly every number is a few plain digits; `line` takes all the others.
    let next = at + 1;
    let number = 0;
    for (const last = Math.min(end, at + 10); next < last; next++) {
      const digit = bytes[next] - Byte.Zero;
      if (digit < 0 || digit > 9) break;
      number = number * 10 + digit;
    }
    const canonical = next === at + 2 || (next > at + 2 && bytes[at + 1] !== Byte.Zero);
    if (!canonical || next + 2 > end || !endsLine(bytes, next)) return this.line(bytes, at, end);
    if (type === Byte.Colon) return this.leaf(Tag.Integer, number, 0, next + 2);
    if (type === Byte.Star) return this.array(number, next + 2);
    return this.bulk(bytes, number, next + 2, end);
  }

  private line(bytes: Buffer, at: number, end: number): number {
    const start = at + 1;
    let stop = start + this.searched;
    while (stop + 1 < end && !endsLine(bytes, stop)) stop++;
    if (stop - start > Limit.Line) return this.fail();
    this.searched = stop - start;
    if (stop + 1 >= end) return -1;
    const type: Byte = bytes[at];
    const text = bytes.toString('latin1', start, stop);
    if (type === Byte.Plus || type === Byte.Minus) {
      if (/[\r\n]/.test(text)) return this.fail();
      return this.leaf(type === Byte.Plus ? Tag.Status : Tag.Error, start, stop, stop + 2);
    }
    if (type !== Byte.Colon)
      return text === '-1' ? this.leaf(Tag.Nil, 0, 0, stop + 2) : this.fail();
    if (!/^-?[1-9]\d{0,18}$/.test(text)) return this.fail();
    const value = BigInt(text);
    if (value !== BigInt.asIntN(64, value)) return this.fail();
    return this.leaf(Tag.Integer, Number(BigInt.asIntN(32, value)), Number(value >> 32n), stop + 2);
  }

  private array(count: number, next: number): number {
    if (count > Limit.Elements || this.open.length >= Limit.Depth) return this.fail();
    if (count === 0) return this.leaf(Tag.Array, 0, 0, next);
    this.append(Tag.Array, count, 0);
    this.open.push(count);
    return next;
  }

  private bulk(bytes: Buffer, size: number, start: number, end: number): number {
    if (size >= Limit.BlobBytes) {
      if (size > Limit.Bulk) return this.fail();
      this.blob = Buffer.allocUnsafeSlow(size);
      this.blobFilled = 0;
      return start;
    }
    const stop = start + size;
    if (stop + 2 > end) return -1;
    return endsLine(bytes, stop) ? this.leaf(Tag.Bulk, start, stop, stop + 2) : this.fail();
  }

  private endBlob(bytes: Buffer, at: number, end: number): number {
    if (at + 2 > end) return -1;
    if (!endsLine(bytes, at)) return this.fail();
    this.blobs.push(this.blob!);
    this.blob = undefined;
    return this.leaf(Tag.Blob, this.blobs.length - 1, 0, at + 2);
  }

  /** Adds an entry with no elements to come, and closes each array that it completes. */
  private leaf(tag: Tag, first: number, second: number, next: number): number {
    this.append(tag, first, second);
    const open = this.open;
    while (open.length > 0 && --open[open.length - 1] === 0) open.pop();
    return next;
  }

  private append(tag: Tag, first: number, second: number): void {
    const at = this.tapeEnd;
    if (at === this.tape.length) {
      const grown = new Int32Array(at * 2);
      grown.set(this.tape);
      this.tape = grown;
    }
    this.tape[at] = tag;
    this.tape[at + 1] = first;
    this.tape[at + 2] = second;
    this.tapeEnd = at + Limit.Entry;
  }

  private fail(): number {
    this.failed = true;
    return -1;
  }
}

function endsLine(bytes: Buffer, at: number): boolean {
  return bytes[at] === Byte.Cr && bytes[at + 1] === Byte.Lf;
}
