import type { Command } from 'commander';
import { createAdmin, type QueueSummary } from '../admin';
import { withClient } from './connection';
import { command, type CommonOptions, examples } from './options';
import { print } from './output';
import { type Cell, table } from './table';

export const PATTERN_HELP = "only the queues whose names match, such as 'mail:*'";
export const COUNT_HEADINGS = ['WAITING', 'ACTIVE', 'DELAYED', 'DEAD', 'WORKERS'];

export function countCells(queue: QueueSummary): Cell[] {
  return [queue.waiting, queue.active, queue.delayed, queue.dead, queue.workers];
}

export function lsCommand(): Command {
  return command('ls', 'list the queues, including lists that other programs made')
    .argument('[pattern]', PATTERN_HELP)
    .addHelpText('after', examples('hiqueue ls', "hiqueue ls 'resque:queue:*' --json"))
    .action(async (match: string | undefined, options: CommonOptions) => {
      const queues = await withClient(options, async (client) => {
        const admin = createAdmin(client);
        return admin.summaries(await admin.queues({ match }));
      });
      const rows = queues.map((queue) => [
        queue.name,
        ...countCells(queue),
        queue.paused ? 'paused' : '',
      ]);
      await print(options, queues, table(['QUEUE', ...COUNT_HEADINGS, ''], rows).join('\n'));
    });
}
