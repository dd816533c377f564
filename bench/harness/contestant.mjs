// One client on one row, as the runner sees it: its processes, its variants and their samples.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { best, ENGINES, percentile, timesBetter } from './metrics.mjs';
import { RESULTS } from './results.mjs';
import { rpc } from './rpc.mjs';

const ROUND_LIMIT = 300_000;
const CONTENDER = 0.85;

const median = ({ samples }, metric) =>
  percentile(
    samples.map((sample) => sample[metric]),
    0.5,
  );

export class Contestant {
  #processes = new Map();
  #variants;
  #trial;

  /** `trial` is { suiteName, row, metrics, shared, redis, profile }. */
  constructor(name, client, trial) {
    this.name = name;
    this.client = client;
    this.#trial = trial;
    const variants = client.variants?.(trial.row) ?? [{}];
    this.#variants = variants.map((settings, index) => ({ settings, index, samples: [] }));
  }

  #process(id) {
    if (this.#processes.has(id)) return this.#processes.get(id);
    const { suiteName, row, shared, redis, profile } = this.#trial;
    const [execPath, ...execArgv] = [...(row.launcher ?? []), process.execPath, '--expose-gc'];
    if (profile) {
      const file = `${suiteName} ${row.name} ${this.name} ${id}`.replace(/\W+/g, '-');
      execArgv.push(
        '--cpu-prof',
        `--cpu-prof-dir=${RESULTS}`,
        `--cpu-prof-name=${file}.cpuprofile`,
      );
      console.log(`Profile: ${RESULTS}/${file}.cpuprofile`);
    }
    const child = fork(new URL('child.mjs', import.meta.url), [suiteName, row.name, this.name], {
      execPath,
      execArgv,
      serialization: 'advanced',
      env: { ...process.env, HIQUEUE_ENGINE: ENGINES[this.name] },
    });
    const call = rpc(child, { redis, remote: (n, ...args) => this.#call(n, 'remote', ...args) });
    const started = { child, call, loaded: call('load', shared), exited: once(child, 'exit') };
    this.#processes.set(id, started);
    return started;
  }

  async #call(id, ...args) {
    const { child, call, loaded } = this.#process(id);
    const limit = setTimeout(() => child.kill('SIGKILL'), ROUND_LIMIT);
    return loaded.then(() => call(...args)).finally(() => clearTimeout(limit));
  }

  /** Runs each variant once. A client that fails takes no further part. */
  async round({ time, warmup }) {
    if (this.error) return;
    const { row, metrics } = this.#trial;
    try {
      for (const { index, settings, samples } of this.#variants) {
        const figures = await this.#call('main', 'run', index, settings, { time, warmup });
        if (!warmup) samples.push(figures);
        if (row.fresh) await this.stop();
      }
    } catch (error) {
      this.error = error.message;
      return this.stop();
    }
    if (warmup) return;
    // A variant that is well behind on every metric is not worth more rounds.
    const contends = (variant, metric) =>
      timesBetter(metric, median(variant, metric), this.#best(metric)) >= CONTENDER;
    const kept = this.#variants.filter((each) => metrics.some((metric) => contends(each, metric)));
    if (kept.length > 0) this.#variants = kept;
  }

  #best(metric) {
    const medians = this.#variants.map((variant) => median(variant, metric));
    return best(metric, medians);
  }

  result() {
    if (this.error) return { figures: {}, error: this.error };
    const { metrics } = this.#trial;
    const figures = Object.fromEntries(metrics.map((metric) => [metric, this.#best(metric)]));
    const { pureJs, reference } = this.client;
    return { figures, pureJs, reference, variants: this.#variants };
  }

  async stop() {
    const processes = [...this.#processes.values()];
    this.#processes.clear();
    for (const { child } of processes) if (child.connected) child.disconnect();
    await Promise.all(processes.map(({ exited }) => exited));
  }
}
