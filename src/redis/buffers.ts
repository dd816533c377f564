/** Reused memory for commands, in sizes that are powers of two. */

const MIN_BITS = 9;
const MAX_BITS = 21;
const MAX_FREE_BYTES = 16 * 1024 * 1024;

const free: Buffer[][] = Array.from({ length: MAX_BITS + 1 }, () => []);
let freeBytes = 0;

/** At least `size` bytes, owned by the caller. */
export function takeBuffer(size: number): Buffer {
  if (size > 1 << MAX_BITS) return Buffer.allocUnsafeSlow(size);
  const bits = Math.max(MIN_BITS, 32 - Math.clz32(size - 1));
  const buffer = free[bits].pop();
  if (buffer === undefined) return Buffer.allocUnsafeSlow(1 << bits);
  freeBytes -= 1 << bits;
  return buffer;
}

/** Only for a buffer that no wire can still be reading. Any other is left to the collector. */
export function recycleBuffer(buffer: Buffer): void {
  const size = buffer.length;
  if (size > 1 << MAX_BITS || freeBytes + size > MAX_FREE_BYTES) return;
  free[31 - Math.clz32(size)].push(buffer);
  freeBytes += size;
}
