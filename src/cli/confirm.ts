import { createInterface } from 'node:readline';
import { Option } from 'commander';
import { EXIT, ExitError, Interrupted } from './exit';
import { printable } from './printable';

export function yesOption(): Option {
  return new Option('-y, --yes', 'do not ask first');
}

/** Throws unless the user agrees. Piped input is never taken for consent. */
export async function confirm(action: string, options: { yes?: boolean }): Promise<void> {
  if (options.yes) return;
  if (!process.stdin.isTTY) {
    throw new ExitError(`there is no terminal to ask on; pass --yes to ${action}`, EXIT.usage);
  }
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  try {
    const answer = await new Promise<string>((resolve, reject) => {
      terminal.on('SIGINT', () => {
        process.stderr.write('\n');
        reject(new Interrupted('SIGINT'));
      });
      terminal.on('close', () => resolve(''));
      terminal.question(`Really ${printable(action)}? [y/N] `, resolve);
    });
    if (!/^y(es)?$/i.test(answer.trim())) throw new ExitError('nothing was changed');
  } finally {
    terminal.close();
  }
}
