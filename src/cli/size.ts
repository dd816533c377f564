import type { Command } from 'commander';
import { withClient } from './connection';
import { command, type CommonOptions } from './options';
import { print } from './output';

export function sizeCommand(): Command {
  return command('size', 'print the number of waiting messages')
    .argument('<queue>')
    .action(async (name: string, options: CommonOptions) => {
      const { waiting } = await withClient(options, (client) => client.queue(name).counts());
      await print(options, waiting, String(waiting));
    });
}
