export { starlingCodec, type StarlingItem } from './item';
export type { StarlingOptions } from './options';
export { startStarling, type StarlingServer } from './server';
export { version } from './version';
