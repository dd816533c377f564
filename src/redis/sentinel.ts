/** Asks the Sentinels where the master is, and follows it when they announce a switch. */
import { invalid } from '../arguments';
import { Tag } from '../engine/replies';
import { HiqueueError } from '../errors';
import type { Connection } from './connection';
import { fieldOf } from './dialer';
import { Link } from './link';
import type { Settings } from './settings';
import { firstToAnswer, Single, type Topology, type TopologyContext } from './topology';
import { type Address, formatAddress } from './url';

class Sentinels {
  /** The one that answered last is first. */
  private addresses: Address[];

  constructor(
    private readonly context: TopologyContext,
    private readonly config: NonNullable<Settings['sentinel']>,
  ) {
    this.addresses = context.settings.addresses;
  }

  /** A connection to any Sentinel that knows the master, and what it says of it. */
  ask(): Promise<{ connection: Connection; master: Address }> {
    return firstToAnswer(this.addresses, async (address) => {
      const { connection, mode } = await this.context.dialer.dial(address, this.config.login);
      try {
        if (mode !== 'sentinel') throw invalid(`${connection.address} is not a Sentinel.`);
        const master = await this.masterAccordingTo(connection);
        await this.learnOthers(address, connection);
        return { connection, master };
      } catch (error) {
        connection.destroy('it could not help');
        throw error;
      }
    });
  }

  async locate(): Promise<Address> {
    const { connection, master } = await this.ask();
    connection.destroy('it has answered');
    return master;
  }

  private async masterAccordingTo(connection: Connection): Promise<Address> {
    const name = this.config.master;
    const reply = await connection.call(['SENTINEL', 'get-master-addr-by-name', name]);
    if (Array.isArray(reply)) return { host: String(reply[0]), port: Number(reply[1]) };
    throw invalid(`The Sentinel at ${connection.address} knows no master named "${name}".`);
  }

  private async learnOthers(answered: Address, connection: Connection): Promise<void> {
    // An ACL may forbid this; the Sentinels in the URL are enough.
    const reply = await connection
      .call(['SENTINEL', 'sentinels', this.config.master])
      .catch(() => []);
    const others = (Array.isArray(reply) ? reply : []).map((other) => ({
      host: fieldOf(other, 'ip') ?? '',
      port: Number(fieldOf(other, 'port')),
    }));
    const all = [answered, ...this.context.settings.addresses, ...others];
    this.addresses = [...new Map(all.map((each) => [formatAddress(each), each])).values()];
  }
}

export async function openSentinel(
  context: TopologyContext,
  config: NonNullable<Settings['sentinel']>,
): Promise<Topology> {
  const sentinels = new Sentinels(context, config);

  const dial = async (): Promise<Connection> => {
    const { connection, isMaster } = await context.dialer.dial(await sentinels.locate());
    if (isMaster) return connection;
    connection.destroy('it is a replica, though Sentinel names it as the master');
    throw connection.error!;
  };

  // The old master may be frozen, or still taking writes that it will throw away.
  const follow = (address: Address): void => {
    const { master } = topology;
    if (formatAddress(address) === master.address || !master.link.connection) return;
    const reason = `Sentinel has moved the master to ${formatAddress(address)}`;
    master.markDown(new HiqueueError('UNREACHABLE', `${reason}.`));
    master.reconnect(reason);
    master.pool.clear(reason);
  };
  const recheck = (): void => {
    sentinels.locate().then(follow, () => {}); // The watcher asks again when it reconnects.
  };

  const watcher = new Link(
    {
      dial: async () => (await sentinels.ask()).connection,
      onUp: (connection) => {
        connection.onPush = (replies, at) => {
          if (replies.tag(at) !== Tag.Array) return false;
          const [kind, , text] = (replies.value(at) as Buffer[]).map(String);
          if (kind !== 'message') return false;
          const [name, , , host, port] = text.split(' ');
          if (name === config.master) follow({ host, port: Number(port) });
          return true;
        };
        // A switch may have been announced while nobody listened.
        connection.call(['SUBSCRIBE', '+switch-master']).then(recheck, recheck);
      },
      onDown: () => {},
    },
    context.settings.maxBackoff,
  );
  const topology = new Single('sentinel', await dial(), dial, context, () =>
    watcher.close('closed'),
  );
  watcher.start();
  return topology;
}
