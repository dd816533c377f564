import { codeOf, Interrupted } from './exit';
import { jsonLine, printable } from './printable';

/** Returns to the start of the terminal's line and erases it, with any progress bar on it. */
export const ERASE_LINE = '\r\x1b[K';

/**
 * Resolves once the operating system has the data. An abort gives up on a reader that has
 * stopped reading.
 */
export function write(data: string | Uint8Array, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = (): void => reject(signal?.reason as Error);
    signal?.addEventListener('abort', abort);
    process.stdout.write(data, (error) => {
      signal?.removeEventListener('abort', abort);
      if (!error) resolve();
      else if (codeOf(error) === 'EPIPE') reject(new Interrupted('SIGPIPE'));
      else reject(new Error(`cannot write to standard output: ${error.message}`));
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
