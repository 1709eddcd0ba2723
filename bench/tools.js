// What the benchmark's parts share: throwaway homes, timing, and tables.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export const OFFPEAK = process.env.OFFPEAK_BIN ?? fileURLToPath(new URL('../target/release/offpeak', import.meta.url));

/** @typedef {import('node:child_process').ChildProcessWithoutNullStreams} Child */

/** @type {(() => unknown)[]} */
const chores = [];

export async function cleanUp() {
  for (const chore of chores.splice(0).reverse()) await chore();
}

/** A home folder with its own offpeak store, and the scripted agent in Claude Code's place. */
export class Home {
  /** @param {Record<string, string>} settings @param {object} script */
  constructor(settings = {}, script = {}) {
    this.dir = mkdtempSync(join(tmpdir(), 'offpeak-bench-'));
    chores.push(() => rmSync(this.dir, { recursive: true, force: true }));
    this.env = { PATH: process.env.PATH, HOME: this.dir, OFFPEAK_HOME: join(this.dir, 'data') };
    this.write({ 'script.json': JSON.stringify({ usage: [10, 20], ...script }), '.gitconfig': '[user]\nname = Bench\nemail = bench@example.invalid\n' });
    const defaults = { 'agent.command': `${OFFPEAK} scripted-agent ${this.dir}/script.json`, 'notify.desktop': 'false', keep_awake: 'false' };
    for (const pair of Object.entries({ ...defaults, ...settings })) this.run('config', 'set', ...pair);
  }

  /** @param {Record<string, string>} files */
  write(files) {
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(this.dir, name)), { recursive: true });
      writeFileSync(join(this.dir, name), content);
    }
  }

  /** @param {string} program @param {string[]} args */
  exec(program, ...args) {
    return execFileSync(program, args, { cwd: this.dir, env: this.env, encoding: 'utf8', stdio: 'pipe', maxBuffer: 1 << 30 });
  }

  /** @param {string[]} args */
  run(...args) {
    return this.exec(OFFPEAK, ...args);
  }

  /** @param {Record<string, string>} files */
  repo(files) {
    this.write(Object.fromEntries(Object.entries(files).map(([name, content]) => [`app/${name}`, content])));
    this.exec('sh', '-c', 'cd app && git init -qb main && git add -A && git -c gc.auto=0 commit -qm Start && git gc -q');
    return join(this.dir, 'app');
  }

  /** @param {string} program @param {string[]} args @param {object} env */
  start(program, args, env = {}) {
    const child = spawn(program, args, { cwd: this.dir, env: { ...this.env, ...env } });
    const closed = once(child, 'close');
    child.stderr.resume();
    chores.push(() => (child.kill(), closed));
    return child;
  }

  /** Starts a server that prints its address, by default the daemon. */
  async serve(program = OFFPEAK, args = ['serve', '--port', '0', '--no-open'], env = {}) {
    const child = this.start(program, args, env);
    const [line] = await once(createInterface(child.stdout), 'line');
    return { child, port: Number(line.match(/:(\d+)/)[1]) };
  }

  /** The median milliseconds of a whole command, process start included. @param {string} command */
  timeCommand(command, runs = 30) {
    this.exec('hyperfine', '-N', '--warmup', '2', '--runs', String(runs), '--export-json', 'time.json', command);
    return JSON.parse(readFileSync(join(this.dir, 'time.json'), 'utf8')).results[0].median * 1000;
  }
}

/** @type {(samples: number[]) => number} */
export const median = (samples) => samples.toSorted((a, b) => a - b)[samples.length >> 1];

/** The median milliseconds of `work`. @type {(work: () => unknown, runs?: number) => Promise<number>} */
export async function time(work, runs = 21) {
  const samples = [];
  while (samples.length < runs) {
    const start = performance.now();
    await work();
    samples.push(performance.now() - start);
  }
  return median(samples);
}

/** @type {(condition: () => unknown) => Promise<void>} */
export async function until(condition) {
  for (const deadline = Date.now() + 600_000; !(await condition()); await pause(2)) {
    if (Date.now() > deadline) throw new Error(`timed out: ${condition}`);
  }
}

/** Resident memory now (VmRSS) or at its peak (VmHWM), in MiB. @type {(child: Child, key?: string) => number} */
export const memory = (child, key = 'VmRSS') => Number(readFileSync(`/proc/${child.pid}/status`, 'utf8').match(`${key}:\\s*(\\d+)`)?.[1]) / 1024;

/** @type {(title: string, header: (string | number)[], rows: (string | number)[][]) => void} */
export function table(title, header, rows) {
  const cell = (/** @type {string | number} */ value) => (typeof value === 'string' ? value : value.toLocaleString('en', { maximumSignificantDigits: 3 }));
  const line = (/** @type {(string | number)[]} */ cells) => `| ${cells.map(cell).join(' | ')} |`;
  console.log(['', `### ${title}`, '', line(header), `|${'---|'.repeat(header.length)}`, ...rows.map(line)].join('\n'));
}
