import { afterAll, beforeAll } from 'vitest';
import { forTest, REPLICATION, sparePort, TestRedis, uniqueName, until } from './redis';
import { type Authority, tlsRedis } from './tls';

export interface ClusterOptions {
  /** Gives each of the three masters a replica. */
  replicas?: boolean;
  password?: string;
  appendOnly?: boolean;
  /** How long a master must be silent before it is replaced. Default 1,000 with replicas. */
  nodeTimeout?: number;
  /** Makes the nodes speak TLS, and `url` a `rediss://` one. */
  authority?: Authority;
  /** The nodes' subjectAltName. */
  names?: string;
}

export type ClusterNode = TestRedis & { id: string; tlsPort?: number; tlsUrl?: string };

const RANGES = [0, 5461, 10_923, 16_384];

/** A Cluster of three masters. They are the first three of `nodes`, and their replicas follow. */
export class TestCluster {
  /** Of the first node. */
  url = '';
  nodes: ClusterNode[] = [];
  readonly #options: ClusterOptions;

  constructor(options: ClusterOptions = {}) {
    this.#options = options;
  }

  async start() {
    const { replicas = false } = this.#options;
    for (let i = 0; i < (replicas ? 6 : 3); i++) await this.#launch();
    const { nodes } = this;
    for (const [i, node] of nodes.entries()) {
      await node.call('CLUSTER', 'SET-CONFIG-EPOCH', i + 1);
      if (i >= 3) continue;
      const slots = Array.from({ length: RANGES[i + 1] - RANGES[i] }, (_, at) => RANGES[i] + at);
      await node.call('CLUSTER', 'ADDSLOTS', ...slots);
    }
    // Each meets each, which is quicker than gossip.
    for (const [i, node] of nodes.entries()) {
      for (const other of nodes.slice(0, i)) {
        await node.call('CLUSTER', 'MEET', '127.0.0.1', other.tlsPort ?? other.port);
      }
    }
    for (const [i, replica] of nodes.slice(3).entries()) {
      await until(() => replica.call('CLUSTER', 'REPLICATE', nodes[i].id).catch(() => false));
    }
    if (replicas) for (const master of nodes.slice(0, 3)) await master.replicated();
    await this.settled();
    this.url = nodes[0].tlsUrl ?? nodes[0].url;
  }

  /** Waits until every node serves, and all agree on each one's role. */
  async settled() {
    await until(async () => {
      const views = new Set<string>();
      for (const node of this.nodes) {
        if (!/cluster_state:ok/.test(await node.call('CLUSTER', 'INFO'))) return false;
        const table: string = await node.call('CLUSTER', 'NODES');
        if (/fail|handshake/.test(table)) return false;
        const rows = table
          .trim()
          .split('\n')
          .map((row) => row.split(' '));
        views.add(String(rows.map((row) => [row[0], row[3], ...row.slice(8)]).sort()));
      }
      return views.size === 1;
    }, 25_000);
  }

  /** Adds a master that has no slots. */
  async addNode() {
    await this.#launch();
    const added = this.nodes.at(-1)!;
    for (const other of this.nodes.slice(0, -1)) {
      await added.call('CLUSTER', 'MEET', '127.0.0.1', other.tlsPort ?? other.port);
    }
    await this.settled();
    return added;
  }

  /** The master of `key`, as `asked` sees it. */
  async owner(key: string, asked = this.nodes.find((node) => node.running)!) {
    const slot = await asked.call('CLUSTER', 'KEYSLOT', key);
    const ranges: [number, number, string[]][] = await asked.call('CLUSTER', 'SLOTS');
    const [, , [, , id]] = ranges.find(([first, last]) => first <= slot && slot <= last)!;
    return this.nodes.find((node) => node.id === id)!;
  }

  /** A new queue name that `node` is the master of. */
  async nameOn(node: TestRedis) {
    return until(async () => {
      const name = uniqueName();
      return (await this.owner(name)) === node && name;
    }) as Promise<string>;
  }

  async replicaOf(master: ClusterNode) {
    const [row] = await master.call('CLUSTER', 'REPLICAS', master.id);
    return this.nodes.find((node) => row.startsWith(node.id))!;
  }

  /** Swaps `master` and its replica with no loss of data, and returns the new master. */
  async failover(master: ClusterNode) {
    const replica = await this.replicaOf(master);
    await replica.call('CLUSTER', 'FAILOVER');
    await until(async () => (await master.call('ROLE'))[0] === 'slave');
    return replica;
  }

  /** Starts to move the slot of `key` to another master. `moveKeys` and `finish` do the rest. */
  async beginMove(key: string, target?: ClusterNode) {
    const from = await this.owner(key);
    const masters = [];
    for (const node of this.nodes)
      if ((await node.call('ROLE'))[0] === 'master') masters.push(node);
    const to = target ?? masters[(masters.indexOf(from) + 1) % masters.length];
    const slot = await from.call('CLUSTER', 'KEYSLOT', key);
    await to.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', from.id);
    await from.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', to.id);
    const { password } = this.#options;
    const moveKeys = async (count = 1000) => {
      const keys = await from.call('CLUSTER', 'GETKEYSINSLOT', slot, count);
      const place = ['127.0.0.1', to.tlsPort ?? to.port, '', 0, 5000];
      const auth = password ? ['AUTH', password] : [];
      if (keys.length > 0) await from.call('MIGRATE', ...place, ...auth, 'KEYS', ...keys);
      return keys.length;
    };
    const finish = async () => {
      while ((await moveKeys()) > 0);
      for (const node of new Set([to, from, ...masters])) {
        await node.call('CLUSTER', 'SETSLOT', slot, 'NODE', to.id);
      }
    };
    return { from, to, moveKeys, finish };
  }

  /** Moves the slot of `key` to another master, and returns that. */
  async move(key: string) {
    const { to, finish } = await this.beginMove(key);
    await finish();
    return to;
  }

  async dispose() {
    await Promise.all(this.nodes.map((node) => node.dispose()));
  }

  async #launch() {
    const { replicas, password, appendOnly, authority, names } = this.#options;
    const { nodeTimeout = replicas ? 1000 : 15_000 } = this.#options;
    const args = [
      ...['--cluster-enabled', 'yes', '--cluster-node-timeout', String(nodeTimeout)],
      ...['--cluster-replica-validity-factor', '0', '--cluster-allow-replica-migration', 'no'],
      ...REPLICATION,
      ...(password ? ['--masterauth', password] : []),
      ...(authority ? ['--tls-cluster', 'yes', '--tls-replication', 'yes'] : []),
    ];
    const options = { password, appendOnly, args, port: await sparePort() };
    const node = authority
      ? await tlsRedis(authority, { ...options, names })
      : new TestRedis(options);
    await node.start();
    this.nodes.push(Object.assign(node, { id: await node.call('CLUSTER', 'MYID') }));
  }
}

/** A Cluster for this file or `describe` block. */
export function useCluster(options?: ClusterOptions) {
  const cluster = new TestCluster(options);
  beforeAll(() => cluster.start());
  afterAll(() => cluster.dispose());
  return cluster;
}

/** A Cluster for the current test alone. */
export function startCluster(options?: ClusterOptions) {
  return forTest(new TestCluster(options));
}
