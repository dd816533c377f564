import { HiqueueError } from '../errors';
import { loadAddon } from './addon';
import { jsEngine } from './js';
import { nativeEngine } from './native';
import type { Engine } from './wire';

export interface Selection {
  engine: Engine;
  /** Why `auto` did not get the native engine. */
  fallbackReason?: string;
}

export function selectEngine(wanted: 'auto' | 'native' | 'js', io: 'auto' | 'thread'): Selection {
  if (wanted === 'js') return { engine: jsEngine };
  const addon = loadAddon();
  if (typeof addon !== 'string') return { engine: nativeEngine(addon, io === 'thread') };
  if (wanted === 'native') throw new HiqueueError('NO_NATIVE', addon);
  return { engine: jsEngine, fallbackReason: addon };
}
