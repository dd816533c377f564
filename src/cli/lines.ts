import { CR, decodeBinary, type Encoding, isText, LF } from './encoding';

/** The most that Redis stores in one value. */
export const LARGEST_MESSAGE = 512 * 2 ** 20;
const BOM = Buffer.from('\ufeff');

/**
 * Turns a stream of bytes into messages, one a line. A line ends in LF, CRLF or CR, or with the
 * input. At a bad line it stops: the messages before it are returned, and `fault` says why.
 */
export class LineReader {
  /** The number of the last line that was read without fault. */
  line = 0;
  skipped = 0;
  fault: string | undefined;
  private partial: Buffer[] = [];
  private partialSize = 0;
  private afterCR = false;

  constructor(
    private readonly encoding: Encoding,
    private readonly keepBlank: boolean,
  ) {}

  push(chunk: Buffer): Buffer[] {
    const messages: Buffer[] = [];
    // One check of the chunk is much cheaper than one for each of its lines.
    const checked = isText(chunk);
    let start = 0;
    for (let at = 0; at < chunk.length && !this.fault; at++) {
      const byte = chunk[at];
      if (byte !== LF && byte !== CR) continue;
      const endsCRLF = byte === LF && (at === 0 ? this.afterCR : chunk[at - 1] === CR);
      if (!endsCRLF) this.finishLine(chunk.subarray(start, at), checked, messages);
      start = at + 1;
    }
    this.afterCR = chunk.at(-1) === CR;
    if (start < chunk.length) this.hold(chunk.subarray(start));
    return messages;
  }

  end(): Buffer[] {
    const messages: Buffer[] = [];
    if (this.partialSize > 0 && !this.fault) this.finishLine(Buffer.alloc(0), false, messages);
    return messages;
  }

  private hold(piece: Buffer): void {
    this.partial.push(piece);
    this.partialSize += piece.length;
    if (this.partialSize > LARGEST_MESSAGE) this.refuse('is longer than the limit of 512 MiB');
  }

  private finishLine(bytes: Buffer, checked: boolean, messages: Buffer[]): void {
    if (this.partialSize > 0) {
      bytes = Buffer.concat([...this.partial, bytes]);
      checked = false;
      this.partial = [];
      this.partialSize = 0;
    }
    // Files joined with `cat` have a BOM at the start of each part.
    if (startsWithBOM(bytes)) bytes = bytes.subarray(BOM.length);

    if (!this.keepBlank && bytes.every(isSpace)) {
      this.skipped++;
    } else if (this.encoding !== 'text') {
      const message = decodeBinary(bytes.toString('latin1'), this.encoding);
      if (!message) return this.refuse(`is not valid ${this.encoding}`);
      messages.push(message);
    } else if (checked || isText(bytes)) {
      messages.push(bytes);
    } else {
      return this.refuse(
        'is not UTF-8 text, or holds a NUL. Save it as UTF-8, or for binary use --file or --encoding base64',
      );
    }
    this.line++;
  }

  private refuse(reason: string): void {
    this.fault ??= `line ${this.line + 1} ${reason}`;
  }
}

function isSpace(byte: number): boolean {
  return byte === 0x20 || byte === 0x09;
}

function startsWithBOM(bytes: Buffer): boolean {
  return bytes[0] === BOM[0] && bytes[1] === BOM[1] && bytes[2] === BOM[2];
}

/** Whether a `LineReader` would read these bytes back as the same, single message. */
export function fitsLine(bytes: Buffer): boolean {
  return isText(bytes) && !bytes.includes(LF) && !bytes.includes(CR) && !startsWithBOM(bytes);
}
