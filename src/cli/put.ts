import type { Command } from 'commander';
import { withClient } from './connection';
import { addInputOptions, type InputOptions, sendInput } from './input';
import { choiceOption, command, examples, pushOption, type QueueOptions } from './options';
import { print } from './output';
import { counted, grouped, printable } from './printable';

interface PutOptions extends QueueOptions, InputOptions {
  priority: 'normal' | 'high';
}

export function putCommand(): Command {
  return addInputOptions(command('put', 'add messages to a queue').argument('<queue>'))
    .addOption(choiceOption('--priority <level>', 'high goes to the front', ['normal', 'high']))
    .addOption(pushOption())
    .addHelpText(
      'after',
      examples(
        'hiqueue put mail first second',
        'hiqueue put mail < messages.txt',
        'hiqueue put frames --file frame.png',
        'hiqueue put numbers -- -1 -2',
      ),
    )
    .action(put);
}

function put(name: string, words: string[], options: PutOptions): Promise<void> {
  return withClient(options, async (client) => {
    const queue = client.queue(name, { push: options.push });
    const placing = options.priority === 'high' ? ({ priority: 'high' } as const) : undefined;
    let size: number | undefined;
    const count = await sendInput(words, options, async (messages) => {
      size = await queue.putMany(messages, placing);
    });
    size ??= await queue.size();
    const summary = `put ${counted(count, 'message')} on ${printable(name)} (${grouped(size)} waiting)`;
    await print(options, { queue: name, count, size }, process.stdout.isTTY ? summary : '');
  });
}
