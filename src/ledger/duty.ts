/** A background task that never overlaps itself, and runs at the earliest time it was asked for. */
export class Duty {
  #timer?: NodeJS.Timeout;
  #wakeAt = Infinity;
  #running?: Promise<void>;
  #stopped = false;

  /** The task gives the pause before its next run, or Infinity. It must not reject. */
  constructor(private readonly task: () => Promise<number>) {}

  wake(delay = 0): void {
    const at = performance.now() + delay;
    if (at >= this.#wakeAt) return;
    this.#wakeAt = at;
    if (!this.#running) this.#arm();
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    clearTimeout(this.#timer);
    await this.#running;
  }

  #arm(): void {
    clearTimeout(this.#timer);
    if (this.#stopped || this.#wakeAt === Infinity) return;
    const delay = Math.min(Math.max(this.#wakeAt - performance.now(), 0), 2 ** 31 - 1);
    this.#timer = setTimeout(() => void (this.#running = this.#run()), Math.ceil(delay));
  }

  async #run(): Promise<void> {
    this.#wakeAt = Infinity;
    this.wake(await this.task());
    this.#running = undefined;
    this.#arm();
  }
}
