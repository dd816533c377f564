/** A script that is run again and again with the same keys, by its digest once the server has it. */
import { hasCode } from '../errors';
import { type Argument, Command, type Prefix } from '../redis/command';

const digests = new Map<string, string>();

function digestOf(source: string): string {
  const { hash } = process.getBuiltinModule('node:crypto');
  if (!digests.has(source)) digests.set(source, hash('sha1', source));
  return digests.get(source)!;
}

export class Script {
  private byDigest: Prefix | undefined;

  constructor(
    private readonly source: string,
    private readonly head: readonly Argument[],
  ) {}

  /** The command so far, for the caller to add the rest of the arguments. */
  begin(expectedSize: number): Command {
    const { source, head, byDigest } = this;
    this.byDigest ??= Command.prefix(['EVALSHA', digestOf(source), ...head]);
    return new Command(byDigest ?? Command.prefix(['EVAL', source, ...head]), expectedSize);
  }

  /** Whether `error` only means that the next command has to bring the source. */
  wasForgotten(error: unknown): boolean {
    if (!hasCode(error, 'REFUSED') || !error.message.includes(': NOSCRIPT ')) return false;
    this.byDigest = undefined;
    return true;
  }
}
