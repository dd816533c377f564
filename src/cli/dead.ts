import type { Command } from 'commander';
import { createAdmin } from '../admin';
import { confirm, yesOption } from './confirm';
import { withClient } from './connection';
import { messageLine } from './encoding';
import { EXIT, ExitError } from './exit';
import { command, type CommonOptions, examples, pushOption, type QueueOptions } from './options';
import { note, print, write } from './output';
import { addRangeOptions, pages, previewText, type RangeOptions } from './preview';
import { counted, grouped, timestamp } from './printable';
import { type Cell, table } from './table';

interface ChangeOptions extends QueueOptions {
  all?: boolean;
  yes?: boolean;
}

const TABLE_BYTES = 120;

export function deadCommand(): Command {
  const lister = command('list', 'show dead letters with their errors').argument('<queue>');
  return command('dead', 'list, retry or remove the messages that failed for good')
    .addCommand(addRangeOptions(lister, 50).action(list), { isDefault: true })
    .addCommand(changeCommand('retry', 'queue dead letters again').addOption(pushOption()))
    .addCommand(changeCommand('remove', 'delete dead letters').addOption(yesOption()))
    .addHelpText(
      'after',
      examples(
        'hiqueue dead list mail',
        'hiqueue dead retry mail --all',
        'hiqueue dead remove mail 1799104031747000',
      ),
    );
}

function list(name: string, options: CommonOptions & RangeOptions): Promise<void> {
  return withClient(options, async (client) => {
    const maxBytes = options.json ? Infinity : TABLE_BYTES;
    const rows: Cell[][] = [];
    for await (const page of pages(createAdmin(client), name, 'dead', options, maxBytes)) {
      for (const letter of page) {
        const { bytes, id = '', error = '', attempts = 0, failedAt = 0 } = letter;
        if (options.json) {
          await write(messageLine(bytes, options, { id, error, attempts, failedAt }));
        } else {
          const text = previewText(letter, options.encoding);
          rows.push([id, timestamp(failedAt), attempts, error.split('\n')[0], text]);
        }
      }
    }
    if (options.json) return;
    await print(
      options,
      rows,
      table(['ID', 'FAILED', 'ATTEMPTS', 'ERROR', 'MESSAGE'], rows).join('\n'),
    );
    const rest = (await client.queue(name).counts()).dead - options.offset - rows.length;
    if (rest > 0) note(`and ${grouped(rest)} more (see --count and --offset)`);
  });
}

function changeCommand(verb: 'retry' | 'remove', summary: string): Command {
  return command(verb, summary)
    .argument('<queue>')
    .argument('[id...]', 'as `dead list` shows them')
    .option('-a, --all', 'every dead letter of the queue')
    .action((name: string, ids: string[], options: ChangeOptions) =>
      change(verb, name, ids, options),
    );
}

function change(
  verb: 'retry' | 'remove',
  name: string,
  ids: string[],
  options: ChangeOptions,
): Promise<void> {
  if (ids.length > 0 === Boolean(options.all))
    throw new ExitError('give either ids or --all', EXIT.usage);
  return withClient(options, async (client) => {
    const queue = client.queue(name, { push: options.push });
    const missing: string[] = [];
    let count = 0;
    if (options.all) {
      const { dead } = await queue.counts();
      if (verb === 'remove' && dead > 0) {
        await confirm(
          `delete ${counted(dead, 'dead letter')} from ${name} on ${client.address}`,
          options,
        );
      }
      if (dead > 0) count = await queue.dead[`${verb}All`]();
    }
    for (const id of new Set(ids)) {
      if (await queue.dead[verb](id)) count++;
      else missing.push(id);
    }
    const done = verb === 'retry' ? 'retried' : 'removed';
    await print(
      options,
      { queue: name, [done]: count, missing },
      `${done} ${counted(count, 'dead letter')}`,
    );
    if (missing.length > 0) {
      throw new ExitError(
        `${name} has no dead letter with the id ${missing.join(', ')}`,
        EXIT.nothing,
      );
    }
  });
}
