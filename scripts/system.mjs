// Installs missing programs with the platform's package manager.
import { join } from 'node:path';
import { root, run, say, succeeds } from './shell.mjs';

const MANAGERS = [
  { name: 'apt-get', verb: 'install', command: ['sh', join(root, 'scripts/apt-install.sh')] },
  { name: 'dnf', verb: 'install', command: ['dnf', 'install', '-y'] },
  { name: 'apk', verb: 'add', command: ['apk', 'add'] },
  { name: 'brew', verb: 'install', command: ['brew', 'install'], asUser: true },
];

const isMissing = (program) => !succeeds(program.found);

/** Installs those of `programs` that are missing. Throws, with the command to run, if it cannot. */
export function providePrograms(programs) {
  let missing = programs.filter(isMissing);
  if (missing.length === 0) return;

  const manager = MANAGERS.find(({ name }) => succeeds(`command -v ${name}`));
  const packagesOf = (list) => list.flatMap((program) => program[manager?.name]?.split(' ') ?? []);
  const sudo = manager?.asUser || process.getuid?.() === 0 ? [] : ['sudo'];
  const permitted =
    sudo.length === 0 || succeeds(process.stdin.isTTY ? 'command -v sudo' : 'sudo -n true');

  const packages = packagesOf(missing);
  if (packages.length > 0 && permitted) {
    say(`installing ${packages.join(', ')} with ${manager.name}; no service will be started`);
    const [program, ...args] = [...sudo, ...manager.command, ...packages];
    try {
      run(program, args);
    } catch (error) {
      say(error.message);
    }
    missing = missing.filter(isMissing);
    if (missing.length === 0) return;
  }

  const rest = packagesOf(missing);
  const remedy =
    rest.length > 0
      ? `Run: ${[...sudo, manager.name, manager.verb, ...rest].join(' ')}`
      : "Use your system's package manager to put what is missing on PATH.";
  throw new Error(`Could not install ${missing.map(({ name }) => name).join(', ')}. ${remedy}`);
}
