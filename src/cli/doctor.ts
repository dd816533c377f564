import type { Command } from 'commander';
import { type Check, diagnose } from '../admin';
import { withClient } from './connection';
import { ExitError } from './exit';
import { command, type CommonOptions } from './options';
import { print } from './output';
import { printable } from './printable';

const LABELS: Record<Check['status'], string> = {
  ok: 'ok',
  unknown: '?',
  warning: 'warn',
  problem: 'FAIL',
};

export function doctorCommand(): Command {
  return command('doctor', 'check the engine, the server and the permissions')
    .argument('[queue]', "check the permissions on this queue's keys; nothing is changed")
    .action(async (queue: string | undefined, options: CommonOptions) => {
      const checks = await withClient(options, (client) => diagnose(client, { queue }));
      await print(options, checks, checks.flatMap(lines).join('\n'));
      if (checks.some(({ status }) => status === 'problem')) throw new ExitError('');
    });
}

function lines({ name, status, finding, remedy }: Check): string[] {
  const label = `${LABELS[status].padEnd(6)}${name.padEnd(13)}`;
  const first = label + printable(finding);
  return remedy ? [first, `${' '.repeat(label.length)}→ ${printable(remedy)}`] : [first];
}
