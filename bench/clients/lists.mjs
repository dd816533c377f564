// hiqueue and the general Redis clients behind one face: queue(name), topic(name) and close().
// Each call returns the library's own promise, so that no client pays for a wrapper. A queue's
// value(reply) then makes the message from what get resolved to.
import { once } from 'node:events';

const same = (value) => value;

function client(load, connect, traits) {
  return { load, connect, open: async (context) => connect(await load(), context), ...traits };
}

const hiqueue = client(
  () => import('../../dist/index.js'),
  async ({ connect }, { url, ca, row: { codec } }) => {
    const connection = await connect(url, ca ? { tls: { ca } } : undefined);
    const high = { priority: 'high' };
    return {
      strings: codec === 'text',
      close: () => connection.close(),
      queue(name) {
        const queue = connection.queue(name, { codec });
        const both = [connection.queue(`${name}:empty`, { codec }), queue];
        return {
          value: same,
          waited: same,
          first: (reply) => reply.value,
          put: (value) => queue.put(value),
          putHigh: (value) => queue.put(value, high),
          putMany: (values) => queue.putMany(values),
          get: (options) => queue.get(options),
          wait: () => queue.get(),
          tryGet: () => queue.tryGet(),
          getMany: (count) => queue.getMany(count),
          getFirst: () => connection.getFirst(both),
          peek: () => queue.peek(),
          size: () => queue.size(),
        };
      },
      topic: (name) => connection.topic(name, { codec }),
    };
  },
);

/** Where hiqueue moves Buffers, a peer may use strings; where it waits, a peer may choose. */
function variants({ codec, blockingToo, oneVariant }, forms = [false, true]) {
  const all = (codec || oneVariant ? [true] : forms).map((strings) => ({ strings }));
  return blockingToo ? all.flatMap((each) => [{ ...each, BRPOP: true }, each]) : all;
}

/** Builds the common face on the list commands that `connect` returns. */
function peer(load, connect, traits) {
  const open = async (library, context) => {
    const { strings, BRPOP } = context.variant;
    const redis = await connect(library, { ...context, strings });
    const json = context.row.codec === 'json';
    const [encode, decode] = json ? [JSON.stringify, JSON.parse] : [same, same];
    const waited = (reply) => decode(reply[1]);
    return {
      strings,
      close: redis.close,
      queue: (key) => ({
        value: BRPOP ? waited : (reply) => decode(reply),
        waited,
        first: waited,
        put: (value) => redis.lpush(key, encode(value)),
        putHigh: (value) => redis.rpush(key, encode(value)),
        putMany: (values) => redis.lpushMany(key, values),
        get: BRPOP ? () => redis.brpop([key]) : () => redis.rpop(key),
        wait: () => redis.brpop([key]),
        tryGet: () => redis.rpop(key),
        getMany: (count) => redis.rpopMany(key, count),
        getFirst: () => redis.brpop([`${key}:empty`, key]),
        peek: () => redis.last(key),
        size: () => redis.llen(key),
      }),
      topic: (name) => ({
        publish: (value) => redis.publish(name, value),
        subscribe: (handler) => redis.subscribe(name, handler),
      }),
    };
  };
  return client(load, open, { variants, ...traits });
}

/** The list commands of a client that takes a command as an array. */
const commandsOver = (send) => ({
  lpush: (key, value) => send(['LPUSH', key, value]),
  rpush: (key, value) => send(['RPUSH', key, value]),
  lpushMany: (key, values) => send(['LPUSH', key, ...values]),
  rpop: (key) => send(['RPOP', key]),
  rpopMany: (key, count) => send(['RPOP', key, String(count)]),
  brpop: (keys) => send(['BRPOP', ...keys, '0']),
  last: (key) => send(['LINDEX', key, '-1']),
  llen: (key) => send(['LLEN', key]),
  publish: (name, value) => send(['PUBLISH', name, value]),
});

export function address(url) {
  const { hostname, port } = new URL(url);
  return { host: hostname, port: Number(port) };
}

const ioredis = (enableAutoPipelining) =>
  peer(
    () => import('ioredis'),
    async ({ Redis, Cluster }, { url, ca, cluster, strings }) => {
      const redis = cluster
        ? new Cluster([address(url)], { enableAutoPipelining })
        : new Redis({ ...address(url), enableAutoPipelining, tls: ca && { ca } });
      await once(redis, 'ready');
      const suffix = strings ? '' : 'Buffer';
      const [rpop, brpop, lindex] = ['rpop', 'brpop', 'lindex'].map((name) =>
        redis[name + suffix].bind(redis),
      );
      return {
        lpush: (key, value) => redis.lpush(key, value),
        rpush: (key, value) => redis.rpush(key, value),
        lpushMany: (key, values) => redis.lpush(key, values),
        rpop,
        rpopMany: rpop,
        brpop: (keys) => brpop(...keys, 0),
        last: (key) => lindex(key, -1),
        llen: (key) => redis.llen(key),
        publish: (name, value) => redis.publish(name, value),
        subscribe: (name, handler) =>
          redis
            .duplicate()
            .on(`message${suffix}`, (_, value) => handler(value))
            .subscribe(name),
      };
    },
    { pureJs: true },
  );

const nodeRedis = peer(
  () => import('redis'),
  async ({ createClient, createCluster, RESP_TYPES }, { url, ca, cluster, strings }) => {
    // The default timeout of 5 s costs a deadline for every command.
    const commandOptions = { timeout: undefined };
    if (!strings) commandOptions.typeMapping = { [RESP_TYPES.BLOB_STRING]: Buffer };
    const options = { commandOptions, maintNotifications: 'disabled' };
    const redis = cluster
      ? createCluster({ rootNodes: [{ url }], defaults: options, commandOptions })
      : createClient({ url, ...options, ...(ca && { socket: { tls: true, ca } }) });
    await redis.connect();
    // sendCommand skips the argument parser and reply transform of the named methods.
    const send = cluster
      ? (args) => redis.sendCommand(args[1], false, args)
      : (args) => redis.sendCommand(args);
    return {
      ...commandsOver(send),
      subscribe: async (name, handler) =>
        (await redis.duplicate().connect()).subscribe(name, handler, !strings),
    };
  },
  { pureJs: true },
);

const glide = peer(
  () => import('@valkey/valkey-glide'),
  async ({ GlideClient, GlideClusterClient, Decoder, Logger }, { url, ca, cluster, strings }) => {
    Logger.init('error');
    const redis = await (cluster ? GlideClusterClient : GlideClient).createClient({
      addresses: [address(url)],
      defaultDecoder: strings ? Decoder.String : Decoder.Bytes,
      // The defaults refuse the 1,001st call in flight, and any that takes 250 ms.
      inflightRequestsLimit: 100_000,
      requestTimeout: 60_000,
      useTLS: Boolean(ca),
      advancedConfiguration: {
        tcpNoDelay: true,
        ...(ca && { tlsAdvancedConfiguration: { rootCertificates: ca } }),
      },
    });
    return {
      lpush: (key, value) => redis.lpush(key, [value]),
      rpush: (key, value) => redis.rpush(key, [value]),
      lpushMany: (key, values) => redis.lpush(key, values),
      rpop: (key) => redis.rpop(key),
      rpopMany: (key, count) => redis.rpopCount(key, count),
      brpop: (keys) => redis.brpop(keys, 0),
      last: (key) => redis.lindex(key, -1),
      llen: (key) => redis.llen(key),
      close: () => redis.close(),
    };
  },
);

const fastDriver = peer(
  () => import('redis-fast-driver'),
  async ({ default: Redis }, { url }) => {
    const redis = new Redis({ ...address(url), doNotSetClientName: true });
    await once(redis, 'ready');
    return commandsOver((args) => redis.rawCallAsync(args));
  },
  { variants: (row) => variants(row, [true]) }, // it has no Buffers
);

export const clients = {
  native: hiqueue,
  fallback: hiqueue,
  ioredis: ioredis(false),
  'ioredis auto': ioredis(true),
  'node-redis': nodeRedis,
  glide,
  'fast-driver': fastDriver,
};
