// One test's world: a fresh home with a dummy login, the real `claude` aimed at the mock, and the offpeak binary.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { MockApi } from './mock-api.js';

export const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
export const OFFPEAK = process.env.OFFPEAK_BIN ?? join(ROOT, 'target/debug/offpeak');
export const CLAUDE = join(ROOT, 'node_modules/.bin/claude');

/** Polls until `probe` gives something truthy, and returns it. */
export async function until(what, probe, seconds = 60) {
  for (const deadline = Date.now() + seconds * 1000; Date.now() < deadline; await pause(50)) {
    const value = await probe();
    if (value) return value;
  }
  assert.fail(`timed out waiting for ${typeof what === 'function' ? await what() : what}`);
}

export function write(dir, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content);
  }
}

export const read = (...path) => readFileSync(join(...path), 'utf8');

/** A command that sleeps for long in a session of its own, and a count of its live processes. */
export function sleeper() {
  const seconds = `1000.${randomInt(1e9)}`;
  const detach = `perl -MPOSIX -e 'fork and exit; setsid; exec "sleep", "${seconds}"' >/dev/null 2>&1`;
  const commands = () => execFileSync('ps', ['-axo', 'command='], { encoding: 'utf8' }).split('\n');
  return { command: `${detach}; sleep ${seconds}`, alive: () => commands().filter((line) => line.trim() === `sleep ${seconds}`).length };
}

export class World {
  #children = new Set();

  /** Everything is removed when the test `t` ends. */
  static async create(t, settings = {}) {
    const world = new World();
    world.dir = realpathSync(mkdtempSync(join(tmpdir(), 'op-')));
    world.home = join(world.dir, 'home');
    world.data = join(world.dir, 'data');
    world.mock = await MockApi.start(world.dir);
    t.after(() => world.#close());
    const login = { accessToken: 'dummy', refreshToken: 'dummy', expiresAt: 4e12, subscriptionType: 'max' };
    write(world.home, {
      '.claude/.credentials.json': JSON.stringify({ claudeAiOauth: { ...login, scopes: ['user:inference', 'user:profile'] } }),
      '.gitconfig': '[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n',
      '../tmp/.keep': '',
    });
    world.env = {
      PATH: process.env.PATH,
      HOME: world.home,
      OFFPEAK_TEST_CLOCK: join(world.dir, 'clock'),
      TMPDIR: join(world.dir, 'tmp'),
      TZ: 'UTC',
      LANG: 'C.UTF-8',
      RUSTUP_HOME: process.env.RUSTUP_HOME ?? join(homedir(), '.rustup'),
      OFFPEAK_HOME: world.data,
      ANTHROPIC_BASE_URL: world.mock.url,
      HTTPS_PROXY: world.mock.url,
      HTTP_PROXY: world.mock.url,
      NO_PROXY: '127.0.0.1,localhost',
      NODE_EXTRA_CA_CERTS: world.mock.cert,
      DISABLE_TELEMETRY: '1',
      DISABLE_AUTOUPDATER: '1',
      CLAUDE_CODE_MAX_RETRIES: '0',
    };
    const defaults = { 'agent.command': CLAUDE, 'notify.desktop': false, keep_awake: false };
    await world.set({ ...defaults, ...settings });
    return world;
  }

  async set(settings) {
    for (const [key, value] of Object.entries(settings)) await this.ok('config', 'set', key, String(value));
  }

  /** Puts the quick scripted stand-in in Claude Code's place; `src/agent/scripted.rs` has the shape of a script. */
  async script(turns, answers = []) {
    write(this.dir, { 'script.json': JSON.stringify({ usage: [10, 10], turns, answers }) });
    await this.set({ 'agent.command': `"${OFFPEAK}" scripted-agent "${join(this.dir, 'script.json')}"` });
  }

  /** Runs a command that prints a task, and returns that task however it fared. */
  async task(...args) {
    const { out, err } = await this.run('--json', ...args);
    assert.match(out, /"state"/, `offpeak ${args.join(' ')}\n${out}${err}`);
    return JSON.parse(out);
  }

  /** Adds a task and runs it until it stops. */
  async work(dir, prompt, ...flags) {
    return this.task('run', await this.add(dir, prompt, ...flags));
  }

  /** Asserts a task's state and the code of its reason, and tells its story if they are otherwise. */
  async expect(task, state, code = null) {
    if (task.state === state && task.reason_code === code) return task;
    const story = (await this.ok('show', task.id)) + (await this.ok('log', task.id));
    assert.fail(`expected ${state} (${code}), not ${task.state} (${task.reason_code}):\n${story}`);
  }

  /** Asserts that a command is refused, in words that match `pattern`. */
  async refuses(pattern, ...args) {
    const { code, out, err } = await this.run(...args);
    assert.notEqual(code, 0, `offpeak ${args.join(' ')} was not refused:\n${out}`);
    assert.match(out + err, pattern);
  }

  commit(dir, files, message = 'Mine') {
    write(dir, files);
    this.git(dir, 'add', '--', ...Object.keys(files));
    this.git(dir, 'commit', '-qm', message);
  }

  git(dir, ...args) {
    return execFileSync('git', args, { cwd: dir, env: this.env, encoding: 'utf8', stdio: 'pipe' }).trimEnd();
  }

  /** Sets offpeak's clock this many seconds ahead of the real one. */
  skipAhead(seconds) {
    // Claude Code answers from its own cache of the usage for a real minute.
    const file = join(this.home, '.claude.json');
    const state = JSON.parse(readFileSync(file, 'utf8'));
    delete state.cachedUsageUtilization;
    write(this.home, { '.claude.json': JSON.stringify(state) });
    write(this.dir, { clock: String(seconds) });
  }

  /** A repository with `files` in one commit. */
  repo(files, name = 'app') {
    const dir = join(this.dir, name);
    write(dir, files);
    this.git(dir, 'init', '-q');
    this.git(dir, 'add', '-A');
    this.git(dir, 'commit', '-qm', 'Start');
    return dir;
  }

  /** Starts a program in this world. `done` resolves to { code, out, err }. */
  start(program, args, { cwd = this.dir, env = {}, input = '' } = {}) {
    const child = spawn(program, args, { cwd, env: { ...this.env, ...env } });
    this.#children.add(child);
    const seen = { out: '', err: '' };
    child.stdout.setEncoding('utf8').on('data', (text) => (seen.out += text));
    child.stderr.setEncoding('utf8').on('data', (text) => (seen.err += text));
    child.stdin.on('error', () => {}).end(input);
    const done = once(child, 'close').then(([code]) => (this.#children.delete(child), { code, ...seen }));
    return Object.assign(child, { seen, done });
  }

  run(...args) {
    return this.start(OFFPEAK, args).done;
  }

  async ok(...args) {
    const { code, out, err } = await this.run(...args);
    assert.equal(code, 0, `offpeak ${args.join(' ')}\n${out}${err}`);
    return out;
  }

  async json(...args) {
    return JSON.parse(await this.ok('--json', ...args));
  }

  async add(dir, prompt, ...flags) {
    return (await this.json('add', prompt, '--dir', dir, ...flags)).id;
  }

  /** Waits until the task is in `state`, or satisfies it if it is a function, and returns the task. */
  reaches(id, state, seconds) {
    const holds = typeof state === 'function' ? state : (task) => task.state === state;
    const story = async () => `${id} to reach ${state}:\n${await this.ok('show', id)}${await this.ok('log', id)}`;
    return until(story, () => this.json('show', id).then((task) => holds(task) && task), seconds);
  }

  /** Starts a daemon on a free port, and notes its `url` and pairing `link`. */
  async serve({ args = ['serve'], port = 0, env } = {}) {
    const daemon = this.start(OFFPEAK, [...args, '--port', String(port), '--no-open'], { env });
    const started = () => daemon.seen.out.match(/(http:\S+)\/pair#\w+/);
    [this.link, this.url] = await until(() => `the daemon: ${daemon.seen.err}`, started);
    return daemon;
  }

  async #close() {
    const running = [...this.#children];
    running.forEach((child) => child.kill());
    await Promise.all(running.map((child) => child.done));
    this.mock.close();
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 5 });
  }
}
