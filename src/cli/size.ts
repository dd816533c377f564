import type { Command } from 'commander';
import { withClient } from './connection';
import { command, type CommonOptions } from './options';
import { print } from './output';

export function sizeCommand(): Command {
  return command('size', 'print the number of waiting messages')
    .argument('<queue>')
    .action(async (name: string, options: CommonOptions) => {
      const size = await withClient(options, (client) => client.queue(name).size());
      await print(options, size, String(size));
    });
}
