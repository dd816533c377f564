import { grouped } from './printable';

/** The alternate screen, with no cursor and no wrapping: the terminal cuts long lines itself. */
const ENTER = '\x1b[?1049h\x1b[?25l\x1b[?7l';
const LEAVE = '\x1b[?7h\x1b[?25h\x1b[?1049l';
const HOME = '\x1b[H';
const ERASE_LINE = '\x1b[2K';
const ERASE_BELOW = '\x1b[J';
/** In raw mode Ctrl-C and Ctrl-D arrive as keys. */
const QUIT_KEYS = ['q', 'Q', '\x03', '\x04'];

/** A full-screen view that gives the terminal back as it found it. */
export class Screen {
  private render: (width: number) => string[] = () => [];

  constructor(quit: () => void) {
    process.stdout.write(ENTER);
    process.stdout.on('resize', this.draw);
    process.on('exit', this.close);
    if (!process.stdin.isTTY) return;
    process.stdin.setRawMode(true).on('data', (keys: Buffer) => {
      if (QUIT_KEYS.some((key) => keys.includes(key))) quit();
    });
  }

  /** The lines must be printable. */
  show(render: (width: number) => string[]): void {
    this.render = render;
    this.draw();
  }

  readonly close = (): void => {
    process.off('exit', this.close);
    process.stdout.off('resize', this.draw);
    process.stdout.write(LEAVE);
    if (process.stdin.isTTY) process.stdin.setRawMode(false).pause();
  };

  /** The last row is left for notes on standard error. */
  private readonly draw = (): void => {
    const height = Math.max((process.stdout.rows || 24) - 2, 2);
    const lines = this.render(process.stdout.columns || 80);
    if (lines.length > height) {
      lines.splice(height - 1, Infinity, `and ${grouped(lines.length - height + 1)} more`);
    }
    process.stdout.write(
      HOME + lines.map((line) => `${ERASE_LINE}${line}\n`).join('') + ERASE_BELOW,
    );
  };
}
