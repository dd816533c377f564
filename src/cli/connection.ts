import { Option } from 'commander';
import { type Client, connect } from '../index';
import { note } from './output';

/** `connect` supplies the default, so that help never shows a password from the environment. */
export function urlOption(): Option {
  return new Option('--url <url>', 'the Redis to use (default: REDIS_URL, else 127.0.0.1:6379)');
}

/** Runs `use` with a client that reports outages on standard error and is closed afterwards. */
export async function withClient<T>(
  options: { url?: string },
  use: (client: Client) => Promise<T>,
): Promise<T> {
  const client = await connect(options.url);
  client.on('down', ({ address, error }) => note(`lost ${address}: ${error.message}`));
  client.on('up', ({ address }) => note(`connected to ${address} again`));
  client.on('warning', (warning) => note(warning.message));
  try {
    return await use(client);
  } finally {
    await client.close();
  }
}
