// A static require, unlike a path built at run time, is something that bundlers can follow.
// eslint-disable-next-line @typescript-eslint/no-require-imports
export const { version } = require('../../package.json') as { version: string };
