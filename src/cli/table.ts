import { grouped, printable } from './printable';

export type Cell = string | number;

/** One very long name must not push every other row's columns off the screen. */
const WIDEST_PADDING = 60;

/** Lines of aligned columns, with numbers to the right. Text is made printable here. */
export function table(headings: string[], rows: Cell[][]): string[] {
  const numeric = headings.map((_, column) => rows.some((row) => typeof row[column] === 'number'));
  const texts = [headings, ...rows].map((row) =>
    row.map((cell) => (typeof cell === 'number' ? grouped(cell) : printable(cell))),
  );
  const widths = headings.map((_, column) =>
    texts.reduce((most, row) => Math.max(most, Math.min(row[column].length, WIDEST_PADDING)), 0),
  );
  const pad = (text: string, column: number): string =>
    numeric[column] ? text.padStart(widths[column]) : text.padEnd(widths[column]);
  return texts.map((row) => row.map(pad).join('  ').trimEnd());
}
