// Results as text: for the terminal, and as Markdown.
import { compare, ENGINES, METRICS } from './metrics.mjs';

const { format } = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const number = (value) => (Number.isFinite(value) ? format(value) : '');

/** Rounds down, so that a ratio never appears to reach what it missed. */
export function times(ratio) {
  if (!Number.isFinite(ratio)) return '';
  const digits = ratio < 10 ? 2 : 1;
  return `${(Math.floor(ratio * 10 ** digits) / 10 ** digits).toFixed(digits)}x`;
}

function verdict(ratio, goal, isRival = true) {
  if (!Number.isFinite(ratio)) return '';
  const notes = [];
  if (isRival && ratio < 1) notes.push('LOST');
  for (const [name, level] of Object.entries(goal ?? {})) {
    notes.push(
      `${name} ${level}x ${ratio >= level ? 'met' : name === 'floor' ? 'MISSED' : 'missed'}`,
    );
  }
  return times(ratio) + (notes.length > 0 ? ` (${notes.join(', ')})` : '');
}

const RATIOS = {
  'native / best peer': (line) => verdict(line.native, line.result.goals?.[line.metric]),
  'fallback / best JS peer': (line) =>
    verdict(line.fallback, line.result.fallbackGoals?.[line.metric]),
  'native / fallback': (line) => times(line.addon),
  'native / C': (line) => verdict(line.reference, line.result.referenceGoals?.[line.metric], false),
};

const worstFirst = (lines) => lines.toSorted((a, b) => (a.native || 1e9) - (b.native || 1e9));
const cell = (line, name) =>
  line.result.clients[name]?.error ? 'failed' : number(line.figure(name));

function print(rows) {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  for (const row of rows) {
    console.log(`  ${row.map((text, column) => text.padEnd(widths[column])).join('  ')}`.trimEnd());
  }
}

function bestSettings({ variants = [], figures }, metric) {
  const winner = variants.find(({ samples }) => samples.some((s) => s[metric] === figures[metric]));
  return Object.keys(winner?.settings ?? {}).filter((name) => winner.settings[name]);
}

export function printRow(suiteName, result, elapsed) {
  const lines = compare(result);
  const clients = Object.entries(result.clients);
  console.log(`\n${suiteName}: ${result.name} (${(elapsed / 1000).toFixed(1)} s)`);
  print([
    ['', ...result.metrics.map((metric) => METRICS[metric].label)],
    ...clients.map(([name, client]) => [
      name in ENGINES
        ? `hiqueue ${name}`
        : [name, ...bestSettings(client, result.metrics[0])].join(', '),
      ...lines.map((line) => cell(line, name)),
    ]),
    ...ratiosOf(lines).map(([title, text]) => [title, ...lines.map(text)]),
  ]);
  for (const [name, { error }] of clients) if (error) console.log(`  ${name} failed: ${error}`);
}

const ratiosOf = (lines) => Object.entries(RATIOS).filter(([, text]) => lines.some(text));

export function printRanking(suiteName, results) {
  const lines = results.flatMap(compare).filter((line) => ratiosOf([line]).length > 0);
  const ratios = ratiosOf(lines);
  if (lines.length === 0) return;
  console.log(`\n${suiteName}, worst first`);
  print([
    ['', '', ...ratios.map(([title]) => title)],
    ...worstFirst(lines).map((line) => [
      line.result.name,
      METRICS[line.metric].label,
      ...ratios.map(([, text]) => text(line)),
    ]),
  ]);
}

const markdown = (rows) => rows.map((row) => `| ${row.join(' | ')} |`).join('\n');

export function markdownTable(results, ranked) {
  const names = [...new Set(results.flatMap((result) => Object.keys(result.clients)))];
  const lines = results.flatMap(compare);
  const ratios = ratiosOf(lines);
  const head = ['Work', 'Measure', ...ratios.map(([title]) => title), ...names];
  const body = (ranked ? worstFirst(lines) : lines).map((line) => [
    line.result.name,
    METRICS[line.metric].label,
    ...ratios.map(([, text]) =>
      text(line).replace(/LOST|MISSED/g, (w) => `**${w.toLowerCase()}**`),
    ),
    ...names.map((name) => cell(line, name)),
  ]);
  const rule = head.map((_, column) => (column < 2 + ratios.length ? '---' : '--:'));
  return markdown([head, rule, ...body]);
}

/** The native engine's rate beside that of the fastest peer. */
export function headlineTable(lines) {
  const body = lines.map(({ result, figure, native, bestPeer }) => {
    const rates = [figure('native'), figure(bestPeer)].map(number);
    return [result.headline, ...rates, bestPeer, times(native)];
  });
  const head = ['Messages a second', 'hiqueue', 'Best peer', 'Which', 'Ratio'];
  return markdown([head, ['---', '--:', '--:', '---', '--:'], ...body]);
}
