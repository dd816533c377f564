import type { Command } from 'commander';
import { withClient } from './connection';
import { encodingOption, type LineOptions, messageLine } from './encoding';
import { messageOf, stopSignal, untilStopped } from './exit';
import { addInputOptions, type InputOptions, sendInput } from './input';
import { command, type CommonOptions, examples, wholeNumber } from './options';
import { note, print, write } from './output';
import { counted, printable } from './printable';

interface SubscribeOptions extends CommonOptions, LineOptions {
  pattern?: boolean;
  count?: number;
}

export function publishCommand(): Command {
  return addInputOptions(
    command('publish', "send messages to a topic's subscribers").argument('<topic>'),
  )
    .addHelpText(
      'after',
      examples('hiqueue publish news hello', 'tail -f app.log | hiqueue publish logs'),
    )
    .action(publish);
}

export function subscribeCommand(): Command {
  return command('subscribe', 'print the messages of topics as they are published')
    .argument('<topic...>')
    .option('-p, --pattern', "treat the names as patterns, such as 'news.*'")
    .option('-n, --count <n>', 'end after this many messages', wholeNumber(1))
    .addOption(encodingOption())
    .addHelpText(
      'after',
      examples('hiqueue subscribe news', "hiqueue subscribe --pattern 'news.*' --json"),
    )
    .action(subscribe);
}

function publish(
  name: string,
  words: string[],
  options: CommonOptions & InputOptions,
): Promise<void> {
  return withClient(options, async (client) => {
    const topic = client.topic(name);
    let receivers = 0;
    const count = await sendInput(words, options, async (messages) => {
      const counts = await Promise.all(messages.map((message) => topic.publish(message)));
      receivers = counts[counts.length - 1];
    });
    const summary = `published ${counted(count, 'message')} to ${counted(receivers, 'subscriber')}`;
    await print(options, { topic: name, count, receivers }, process.stdout.isTTY ? summary : '');
  });
}

function subscribe(names: string[], options: SubscribeOptions): Promise<void> {
  return withClient(options, async (client) => {
    const finished = new AbortController();
    const signal = AbortSignal.any([stopSignal(), finished.signal]);
    const labelled = !options.json && (options.pattern || names.length > 1);
    let left = options.count ?? Infinity;

    const subscription = await client.subscribe(
      options.pattern ? { patterns: names } : { topics: names },
      async (message: Buffer, topic: string) => {
        if (left-- <= 0) return;
        const last = left === 0;
        const label = labelled ? `${printable(topic)}\t` : '';
        try {
          await write(label + messageLine(message, options, { topic }), signal);
          if (last) finished.abort(null);
        } catch (error) {
          finished.abort(error);
        }
      },
    );
    subscription.on('gap', () => note('messages published during the outage were missed'));
    subscription.on('dropped', () => note('messages were dropped: the output is not keeping up'));
    subscription.on('error', (error) => note(messageOf(error)));
    note(`subscribed to ${names.join(', ')}`);
    await untilStopped(signal);
    if (signal.reason) throw signal.reason;
  });
}
