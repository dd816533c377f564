// Calls in both directions over a child process's channel. Returns call(method, ...args).
export function rpc(channel, methods) {
  const pending = new Map();
  let nextId = 0;
  let ended;
  const send = (message) => channel.send(message, () => {}); // 'exit' reports a closed channel

  channel.on('message', async ({ id, method, args, value, error }) => {
    if (method) {
      try {
        send({ id, value: await methods[method](...args) });
      } catch (thrown) {
        send({ id, error: thrown?.stack ?? String(thrown) });
      }
      return;
    }
    if (error) pending.get(id).reject(new Error(error));
    else pending.get(id).resolve(value);
    pending.delete(id);
  });
  channel.on('exit', (code, signal) => {
    ended = new Error(`The process ended (${signal ?? code})`);
    for (const { reject } of pending.values()) reject(ended);
  });

  return (method, ...args) =>
    new Promise((resolve, reject) => {
      if (ended) return reject(ended);
      pending.set(nextId, { resolve, reject });
      send({ id: nextId++, method, args });
    });
}
