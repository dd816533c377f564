import type { Codec } from '../index';

/** What a memcache client stores: bytes, and the two things that it may say about them. */
export interface StarlingItem {
  data: Buffer;
  /** An unsigned 32-bit number, in which clients record the type of the value. */
  flags: number;
  /** Unix time in milliseconds after which `get` skips the item, or 0 for never. */
  expiresAt: number;
}

/** Sixteen bytes that begin no UTF-8 text, the last ten of them random. */
const SIGNATURE = Buffer.from('ff0068717374c1e59b3a7d06f28854b7', 'hex');
const VERSION = 1;
const VERSION_AT = 16;
const FLAGS_AT = 17;
const EXPIRY_AT = 21;
const EXPIRY_BYTES = 6;
const DATA_AT = 27;

export const LATEST_EXPIRY = 2 ** (8 * EXPIRY_BYTES) - 1;

/** The message for an item. Data that looks wrapped is wrapped again, so `unwrap` is exact. */
export function wrap(data: Buffer, flags: number, expiresAt: number): Buffer {
  if (flags === 0 && expiresAt === 0 && !isSigned(data)) return data;
  const message = Buffer.allocUnsafe(DATA_AT + data.length);
  message.set(SIGNATURE);
  message[VERSION_AT] = VERSION;
  message.writeUInt32BE(flags, FLAGS_AT);
  message.writeUIntBE(expiresAt, EXPIRY_AT, EXPIRY_BYTES);
  message.set(data, DATA_AT);
  return message;
}

/** The item in a message. Anything but a whole wrapping of a known version is plain data. */
export function unwrap(message: Buffer): StarlingItem {
  if (!isSigned(message) || message[VERSION_AT] !== VERSION) {
    return { data: message, flags: 0, expiresAt: 0 };
  }
  return {
    data: message.subarray(DATA_AT),
    flags: message.readUInt32BE(FLAGS_AT),
    expiresAt: message.readUIntBE(EXPIRY_AT, EXPIRY_BYTES),
  };
}

function isSigned(bytes: Buffer): boolean {
  return (
    bytes.length >= DATA_AT &&
    bytes[0] === SIGNATURE[0] &&
    SIGNATURE.compare(bytes, 0, SIGNATURE.length) === 0
  );
}

/** Lets a hiqueue program read and write the flags and expiry that memcache clients see. */
export const starlingCodec: Codec<StarlingItem> = {
  encode: ({ data, flags, expiresAt }) => wrap(data, flags, expiresAt),
  decode: unwrap,
};
