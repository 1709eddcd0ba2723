// The daemon and the runner, with the scripted agent, which takes next to no time of its own.
import { readFileSync, readdirSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { connection } from './clients.js';
import { writeExport } from './seed.js';
import { Home, median, memory, table, time, until } from './tools.js';

const IDLE_SECONDS = 30;

/** Nanoseconds on a core, over all threads. @type {(child: import('./tools.js').Child) => number} */
const busy = ({ pid }) =>
  readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => sum + parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8')), 0);

/** @type {(home: Home) => Promise<{ child: import('./tools.js').Child, api: (path: string) => Promise<any> }>} */
async function daemon(home) {
  const { child, port } = await home.serve();
  const client = connection(port, `Authorization: Bearer ${home.run('token').trim()}\r\n`);
  const api = (/** @type {string} */ path) => client.json(`/api/v1${path}`);
  await until(async () => (await api('/status')).usage.read_at);
  return { child, api };
}

/** @type {(home: Home, ...args: string[]) => string} */
const add = (home, ...args) => JSON.parse(home.run('--json', 'add', '--dir', 'app', ...args)).id;

async function idle() {
  const home = new Home({ 'quota.five_hour_cap': '5' });
  home.run('import', writeExport(home, 100_000, home.repo({ 'a.txt': 'a\n' })));
  const { child } = await daemon(home);
  await pause(3000);
  const before = busy(child);
  await pause(IDLE_SECONDS * 1000);
  return [
    ['Idle daemon, 100,000 tasks stored: memory (MiB)', memory(child)],
    ['Idle daemon: share of a core (%)', ((busy(child) - before) / (IDLE_SECONDS * 1e9)) * 100],
  ];
}

async function startAndLog() {
  const event = JSON.stringify({ type: 'assistant', session_id: 's', message: { content: [{ type: 'text', text: 'All work and no play. '.repeat(200) }] } });
  const flood = (/** @type {string} */ size) => ({ when: `Print ${size}`, emit: `yes '${event}' | head -c ${size}; echo` });
  const home = new Home({}, { turns: [flood('10M'), flood('1G')] });
  home.repo({ 'a.txt': 'a\n' });
  const { child, api } = await daemon(home);
  const finished = (/** @type {string} */ id) => until(async () => (await pause(50), (await api(`/tasks/${id}`)).state === 'approval'));
  const waits = [];
  while (waits.length < 9) {
    let id = '';
    waits.push(await time(() => ((id = add(home, 'Look')), until(async () => (await api(`/tasks/${id}`)).state !== 'queued')), 1));
    await finished(id);
  }
  const rows = [['From starting `add` to leaving `queued` (ms)', median(waits)]];
  for (const size of ['10M', '1G']) {
    await finished(add(home, `Print ${size}`));
    rows.push([`Daemon's peak memory after an agent log of ${size}B (MiB)`, memory(child, 'VmHWM')]);
  }
  return rows;
}

async function overhead() {
  const home = new Home({}, { turns: [{ run: ['date +%N >> d7/f7.txt'], say: 'Changed a file.' }] });
  home.repo(Object.fromEntries(Array.from({ length: 20_000 }, (_, n) => [`d${n % 500}/f${n}.txt`, `File ${n}\n`.repeat(100)])));
  const once = () => {
    const { state } = JSON.parse(home.run('--json', 'run', add(home, 'Change', '--check', 'true')));
    if (state !== 'done') throw new Error(`the task is ${state}`);
  };
  return [
    ['20,000 files, from `add` to landed: the first task (ms)', await time(once, 1)],
    ['20,000 files, from `add` to landed: later tasks (ms)', await time(once, 9)],
  ];
}

export async function measure() {
  table('The daemon and the runner', ['', 'Measured'], [...(await overhead()), ...(await startAndLog()), ...(await idle())]);
}
