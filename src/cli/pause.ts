import type { Command } from 'commander';
import { withClient } from './connection';
import { command, type CommonOptions } from './options';
import { print } from './output';
import { printable } from './printable';

export function pauseCommand(): Command {
  return switchCommand('pause', "stop workers from taking a queue's messages");
}

export function resumeCommand(): Command {
  return switchCommand('resume', "let workers take a paused queue's messages again");
}

function switchCommand(verb: 'pause' | 'resume', summary: string): Command {
  return command(verb, summary)
    .argument('<queue>')
    .action(async (name: string, options: CommonOptions) => {
      await withClient(options, (client) => client.queue(name)[verb]());
      await print(
        options,
        { queue: name, paused: verb === 'pause' },
        `${verb}d ${printable(name)}`,
      );
    });
}
