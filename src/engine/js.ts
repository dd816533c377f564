/** The engine that needs nothing but Node. */
import { Parser } from './parser';
import { StreamWire } from './stream';
import type { Engine } from './wire';

export const jsEngine: Engine = {
  name: 'js',
  replyBytes: 64 * 1024,
  open: (target, listener) =>
    new StreamWire(target, listener, new Parser((replies) => listener.onReplies(replies))),
};
