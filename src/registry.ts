/**
 * One object for each name, kept only while something else refers to it, so that a program which
 * makes up a new queue name for every request does not grow.
 */
export class Registry<T extends object> {
  private readonly entries = new Map<string, WeakRef<T>>();
  private readonly reaper = new FinalizationRegistry<string>((name) => {
    if (this.entries.get(name)?.deref() === undefined) this.entries.delete(name);
  });

  obtain(name: string, create: () => T): T {
    let value = this.entries.get(name)?.deref();
    if (value === undefined) {
      value = create();
      this.entries.set(name, new WeakRef(value));
      this.reaper.register(value, name);
    }
    return value;
  }

  values(): T[] {
    return [...this.entries.values()].flatMap((entry) => entry.deref() ?? []);
  }
}
