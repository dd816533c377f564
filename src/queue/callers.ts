/** The promises of calls that one command answers, with nothing else kept for each. */

type Settle = (outcome: never) => void;

export class Callers {
  /** Each call's resolve and reject, in turn. */
  private readonly settlers: Settle[] = [];
  private readonly enlist = (resolve: Settle, reject: Settle): void => {
    this.settlers.push(resolve, reject);
  };

  get count(): number {
    return this.settlers.length >> 1;
  }

  add<T>(): Promise<T> {
    return new Promise<T>(this.enlist);
  }

  /** Without this, V8 comes to make the array in its old space, where it keeps dead calls alive. */
  clear(): void {
    this.settlers.length = 0;
  }

  resolver(index: number): (value: unknown) => void {
    return this.settlers[2 * index] as (value: unknown) => void;
  }

  rejecter(index: number): (error: unknown) => void {
    return this.settlers[2 * index + 1] as (error: unknown) => void;
  }
}
