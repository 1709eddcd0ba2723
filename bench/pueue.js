// `add` and `list` beside pueue, each with its daemon running and 10,000 tasks waiting.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Home, OFFPEAK, table, until } from './tools.js';

const SIZE = 10_000;

/** @type {(home: Home) => Promise<import('./tools.js').Child>} */
async function startPueue(home) {
  const daemon = home.start('pueued', []);
  await until(() => {
    try {
      return home.exec('pueue', 'status');
    } catch {
      return false;
    }
  });
  return daemon;
}

export async function measure() {
  const home = new Home({ 'quota.five_hour_cap': '0' });
  home.repo({ 'a.txt': 'a\n' });
  home.write({ 'list.txt': Array.from({ length: SIZE }, (_, n) => `Task number ${n}\n`).join('') });
  home.run('import', 'list.txt', '--dir', 'app');
  await home.serve();

  // pueue rewrites its whole state at each add, so the rest are copies of the first, put straight into that file.
  const first = await startPueue(home);
  home.exec('pueue', 'add', '--stashed', 'echo Task');
  home.exec('pueue', 'shutdown');
  await once(first, 'close');
  const file = '.local/share/pueue/state.json';
  const state = JSON.parse(readFileSync(join(home.dir, file), 'utf8'));
  for (let id = 1; id < SIZE; id++) state.tasks[id] = { ...state.tasks[0], id };
  home.write({ [file]: JSON.stringify(state) });
  await startPueue(home);
  if (Object.keys(JSON.parse(home.exec('pueue', 'status', '--json')).tasks).length !== SIZE) throw new Error('pueue did not load its tasks');

  const pairs = [
    ['add', 'add Task --dir app', 'add --stashed echo Task'],
    ['list, the first 50', 'list', 'status first 50'],
    ['list, all', 'list --all', 'status'],
    ['list, all as JSON', 'list --all --json', 'status --json'],
  ];
  const rows = pairs.map(([name, ...commands]) => {
    const [ours, theirs] = [OFFPEAK, 'pueue'].map((program, side) => home.timeCommand(`${program} ${commands[side]}`, 15));
    return [name, ours, theirs, `${(theirs / ours).toFixed(1)}×`];
  });
  table(`Beside ${home.exec('pueue', '--version').trim()} at 10,000 tasks (median ms)`, ['', 'offpeak', 'pueue', 'Faster by'], rows);
}
