/** Which master holds a key: the one server, the one that Sentinel names, or a Cluster node. */
import type { Connection } from './connection';
import type { Dialer } from './dialer';
import { Master, type MasterEvents } from './master';
import type { Refusal } from './refusal';
import type { Settings } from './settings';
import type { Address } from './url';

export interface Topology {
  readonly kind: 'standalone' | 'sentinel' | 'cluster';
  masterFor(slot: number): Master;
  readonly masterCount: number;
  /** False for a master that has been dropped, and will not connect again. */
  knows(master: Master): boolean;
  /** Learns from a refusal that has a cure. Returns the master that a redirection names. */
  learn(refusal: Refusal, from: Master): Master | undefined;
  close(): void;
}

export interface TopologyContext {
  dialer: Dialer;
  events: MasterEvents;
  settings: Settings;
}

/** A single master, wherever `dial` finds it. */
export class Single implements Topology {
  readonly master: Master;
  readonly masterCount = 1;

  constructor(
    readonly kind: 'standalone' | 'sentinel',
    first: Connection,
    dial: () => Promise<Connection>,
    { events, settings }: TopologyContext,
    private readonly onClose?: () => void,
  ) {
    this.master = new Master(first.address, dial, events, settings);
    this.master.link.start(first);
  }

  masterFor(): Master {
    return this.master;
  }

  knows(): boolean {
    return true;
  }

  learn(refusal: Refusal): undefined {
    // A hosted service moves its name to the new master, and only a new connection follows it.
    if (refusal.cure === 'relocate') this.master.reconnect('it is no longer the master');
  }

  close(): void {
    this.onClose?.();
    this.master.close('the client was closed');
  }
}

/** Tries each address in turn. If all fail, throws the most telling of their errors. */
export async function firstToAnswer<T>(
  addresses: readonly Address[],
  ask: (address: Address) => Promise<T>,
): Promise<T> {
  const errors: (Error & { code?: string })[] = [];
  for (const address of addresses) {
    try {
      return await ask(address);
    } catch (error) {
      errors.push(error as Error);
    }
  }
  throw errors.find((error) => error.code !== 'UNREACHABLE') ?? errors[0];
}
