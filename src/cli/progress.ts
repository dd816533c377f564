import { ERASE_LINE } from './output';
import { counted, grouped } from './printable';

const REDRAW_EVERY = 100;
const BAR_WIDTH = 24;

/** A progress bar on standard error. It shows only on a terminal, and only if the work takes a while. */
export class Progress {
  private readonly started = performance.now();
  private drawnAt = this.started;
  private drawn = false;

  constructor(private readonly wanted = true) {}

  /** `fraction` is left out where the total is unknown, as with a pipe. */
  update(messages: number, fraction?: number): void {
    const now = performance.now();
    if (!this.wanted || !process.stderr.isTTY || now - this.drawnAt < REDRAW_EVERY) return;
    const rate = (messages * 1000) / (now - this.started);
    const text = `${bar(fraction)}${counted(messages, 'message')}  ${grouped(rate)}/s`;
    process.stderr.write(ERASE_LINE + text.slice(0, (process.stderr.columns || 80) - 1));
    this.drawnAt = now;
    this.drawn = true;
  }

  end(): void {
    if (this.drawn) process.stderr.write(ERASE_LINE);
  }
}

function bar(fraction: number | undefined): string {
  if (fraction === undefined) return '';
  const done = Math.min(fraction, 1);
  const cells = '█'.repeat(Math.round(done * BAR_WIDTH)).padEnd(BAR_WIDTH, '░');
  return `${cells} ${String(Math.floor(done * 100)).padStart(3)}%  `;
}
