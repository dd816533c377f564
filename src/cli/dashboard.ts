import { type Command, Option } from 'commander';
import { withClient } from './connection';
import { codeOf, ExitError, untilStopped } from './exit';
import { command, duration, examples, pushOption, type QueueOptions, wholeNumber } from './options';
import { print } from './output';

interface DashboardFlags extends QueueOptions {
  host?: string;
  port?: number;
  token?: string;
  allowHost?: string[];
  readOnly?: boolean;
  refresh?: number;
}

export function dashboardCommand(): Command {
  return command('dashboard', 'serve the web dashboard, and Prometheus metrics at /metrics')
    .argument('[pattern]', "only the queues whose names match, such as 'mail:*'")
    .option('--host <address>', 'the address to listen on (default: 127.0.0.1)')
    .option(
      '-p, --port <port>',
      'the port, or 0 for a free one (default: 7379)',
      wholeNumber(0, 65535),
    )
    .addOption(
      new Option('--token <secret>', 'ask for this secret; needed beyond loopback').env(
        'HIQUEUE_TOKEN',
      ),
    )
    .option(
      '--allow-host <name>',
      'a host name that the server is reached by; may be repeated',
      (names: string, earlier: string[] = []) => [...earlier, ...names.split(',')],
    )
    .option('--read-only', 'refuse every change')
    .option('--refresh <time>', "the time between the page's readings (default: 2s)", duration)
    .addOption(pushOption())
    .addHelpText(
      'after',
      examples(
        'hiqueue dashboard',
        "hiqueue dashboard 'resque:queue:*' --push right --read-only",
        'HIQUEUE_TOKEN=$(cat token) hiqueue dashboard --host 0.0.0.0 --allow-host ops.example.com',
      ),
    )
    .action(serve);
}

async function serve(match: string | undefined, flags: DashboardFlags): Promise<void> {
  const { startDashboard } = await import('../dashboard/index.js');
  const { host, port, token, allowHost: hosts, readOnly, refresh, push } = flags;
  await withClient(flags, async (client) => {
    const options = { host, port, token, hosts, readOnly, refresh, push, match };
    await using server = await startDashboard(client, options).catch((error: unknown) => {
      if (codeOf(error) !== 'EADDRINUSE') throw error;
      throw new ExitError(
        `port ${(error as { port: number }).port} is in use; choose another with --port`,
      );
    });
    const stopped = untilStopped();
    const { url } = server;
    const metrics = `${url}metrics`;
    await print(flags, { url, metrics }, `Dashboard  ${url}\nMetrics    ${metrics}`);
    await stopped;
  });
}
