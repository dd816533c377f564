import { writeFileSync } from 'node:fs';
import { Socket } from 'node:net';
import { codeOf, ExitError, Interrupted, messageOf } from './exit';
import { jsonLine, printable } from './printable';

/** Returns to the start of the terminal's line and erases it, with any progress bar on it. */
export const ERASE_LINE = '\r\x1b[K';

/** Whether standard output is a file or a device, and not a terminal or a pipe. */
const outputIsFile = !(process.stdout instanceof Socket);

/**
 * Resolves once the operating system has all of the data. An abort gives up on a reader that has
 * stopped reading.
 */
export async function write(data: string | Uint8Array, signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  try {
    // On a file, process.stdout takes the short write of a filling disk for a whole one.
    if (outputIsFile) writeFileSync(1, data);
    else await writeToStream(data, signal);
  } catch (error) {
    signal?.throwIfAborted();
    if (codeOf(error) === 'EPIPE') throw new Interrupted('SIGPIPE');
    throw new ExitError(`cannot write to standard output: ${messageOf(error)}`);
  }
}

function writeToStream(data: string | Uint8Array, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason as Error);
    signal?.addEventListener('abort', abort);
    process.stdout.write(data, (error) => {
      signal?.removeEventListener('abort', abort);
      if (error) reject(error);
      else resolve();
    });
  });
}

/** Prints a command's result: `value` under `--json`, otherwise `text`, which must be printable. */
export function print(options: { json?: boolean }, value: unknown, text: string): Promise<void> {
  return write(options.json ? jsonLine(value) : text && `${text}\n`);
}

/** Tells the person at the keyboard something, on standard error. */
export function note(text: string): void {
  process.stderr.write(`${process.stderr.isTTY ? ERASE_LINE : ''}hiqueue: ${printable(text)}\n`);
}
