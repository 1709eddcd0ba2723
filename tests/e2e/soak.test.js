// A seeded, bounded soak: tasks through every door while the daemon is killed and its surroundings fail.
// OFFPEAK_SOAK=full takes 1,000 tasks and 200 kills. OFFPEAK_SOAK_SEED picks other doors and other moments.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as pause } from 'node:timers/promises';
import { killHard, landed, notedWork, overlaps, request, script, standInWorld, survivors } from './support/stand-in.js';
import { OFFPEAK, read, until, write } from './support/world.js';

const KILLS = process.env.OFFPEAK_SOAK === 'full' ? 200 : 12;
const TASKS_PER_KILL = 5;
const DISK_MIB = 128 + KILLS;
const SEED = process.env.OFFPEAK_SOAK_SEED ?? '1';
const CHECK = 'test -f README';
const FAKETIME = readdirSync('/usr/lib').map((arch) => `/usr/lib/${arch}/faketime/libfaketimeMT.so.1`).find(existsSync);

let draws = 0;
const random = (below) => createHash('sha256').update(`${SEED} ${draws++}`).digest().readUInt32BE() % below;
const mount = (...args) => spawnSync('mount', args).status === 0;

class Soak {
  /** The title of every task whose adding was acknowledged, by id; and the workers' tasks acknowledged as done. */
  added = new Map();
  finished = new Set();
  #count = 0;

  constructor(world) {
    this.world = world;
    this.app = world.repo({ README: 'An app\n' });
    this.journal = join(world.dir, 'journal');
    const work = [notedWork(this.journal, 0.05)];
    script(world, [
      { when: 'Garbage', run: work, emit: String.raw`head -c 200000 /dev/urandom; printf '\n{"type":\n[]\n{"type":"assistant","message":7}\n'` },
      { when: 'Flood', run: work, emit: String.raw`head -c 100000000 /dev/zero | tr '\0' x; echo` },
      { when: 'Mute', emit: 'kill $PPID' },
      { run: work },
    ]);
  }

  /** Each door adds a task and gives its id, or nothing if it did not acknowledge. */
  doors = {
    cli: (title) => this.#command(['add', title, '--dir', this.app, '--check', CHECK]),
    killedCli: (title) => this.#command(['add', title, '--dir', this.app, '--check', CHECK], random(40)),
    api: async (title) => (await this.#http('/api/v1/tasks', { prompt: title, dir: this.app, check: CHECK }))?.id,
    pull: async (title) => {
      const added = await this.#http(`/tasks/add?title=${title}`);
      const taken = await this.#http('/tasks/take?agent=soak');
      if (taken && (await this.#http(`/tasks/done?id=${taken.id}&agent=soak`))) this.finished.add(`task-${taken.id}`);
      return added && `task-${added.id}`;
    },
    mcp: async (title) => {
      const hello = { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'soak', version: '1' } };
      const messages = [
        { id: 1, method: 'initialize', params: hello },
        { method: 'notifications/initialized' },
        { id: 2, method: 'tools/call', params: { name: 'propose_task', arguments: { prompt: title, dir: this.app } } },
      ];
      const input = messages.map((message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`).join('');
      const id = (await this.world.start(OFFPEAK, ['mcp'], { input }).done).out.match(/task-\d+/)?.[0];
      if (id) await this.#command(['release', id]);
      return id;
    },
  };

  async #command(args, killAfter) {
    const child = this.world.start(OFFPEAK, ['--json', ...args]);
    if (killAfter !== undefined) setTimeout(() => child.kill('SIGKILL'), killAfter);
    const { code, out } = await child.done;
    return code === 0 ? JSON.parse(out).id : undefined;
  }

  async #http(path, body) {
    const answer = await request(this.world, path, body).catch(() => undefined);
    return answer?.status === 200 ? answer.body : undefined;
  }

  async add(door, kind = 'Job') {
    const title = `${kind}${++this.#count}`;
    const id = await this.doors[door](title);
    if (!id) return undefined;
    assert.ok(!this.added.has(id), `${id} was given twice`);
    this.added.set(id, title);
    return id;
  }

  /** One life of a daemon: tasks arrive, and it is killed at a moment that it cannot know. */
  async round() {
    const doors = Object.keys(this.doors);
    const orders = Array.from({ length: TASKS_PER_KILL }, () => [doors[random(doors.length)], random(8) ? 'Job' : 'Garbage']);
    const lifetime = random(1500);
    const daemon = await this.world.serve();
    const killed = pause(lifetime).then(() => killHard(daemon));
    for (const [door, kind] of orders) (await this.add(door, kind)) ?? assert.ok(await this.add('cli', kind));
    await killed;
    assert.equal(daemon.signalCode, 'SIGKILL', `the daemon ended by itself: ${daemon.seen.err}`);
  }

  /** Runs `trial` beside a daemon, and then lets that daemon empty the queue. */
  async served(trial) {
    const daemon = await this.world.serve();
    try {
      await trial(daemon);
      const isEmpty = async () => {
        const { queue } = (await request(this.world, '/api/v1/status')).body;
        return queue?.queued + queue?.running === 0;
      };
      await until(async () => `the queue to empty:\n${await this.world.ok('status')}${daemon.seen.err}`, isEmpty, 90 + KILLS * 10);
    } finally {
      await killHard(daemon);
    }
  }

  async audit() {
    const tasks = await this.world.json('list', '--all');
    const stored = new Map(tasks.map((task) => [task.id, task]));
    for (const [id, title] of this.added) assert.equal(stored.get(id)?.title, title, `${id} is lost`);
    for (const id of this.finished) assert.equal(stored.get(id).state, 'done', `the result of ${id} is lost`);

    const queued = tasks.filter((task) => task.for === 'queue');
    const stopped = queued.filter((task) => task.state !== 'done');
    assert.deepEqual(stopped.filter((task) => !task.reason), []);
    const isExpected = (task) => task.title.startsWith('Mute') || task.reason_code === 'proposed';
    assert.deepEqual(stopped.filter((task) => !isExpected(task)).map((task) => `${task.id}: ${task.reason}`), []);
    assert.deepEqual(landed(this.world, this.app).sort(), queued.filter((task) => task.state === 'done').map((task) => task.id).sort());
    assert.equal(this.world.git(this.app, 'status', '--porcelain'), '');
    assert.deepEqual(overlaps(this.journal), []);
    await until(() => `the end of ${survivors(this.world)}`, () => survivors(this.world).length === 0, 15);
  }
}

test(`soak with seed ${SEED}`, async (t) => {
  const world = await standInWorld(t, []);
  const soak = new Soak(world);
  await world.set({ [`folders.${soak.app}.check`]: CHECK });
  const settings = read(world.data, 'config.toml');
  const isMounted = mount('-t', 'tmpfs', '-o', `size=${DISK_MIB}m,mode=700`, 'offpeak-soak', world.data);
  write(world.data, { 'config.toml': settings });
  const ownDisk = { skip: !isMounted && 'a tmpfs cannot be mounted here' };
  const trial = (name, options, work) => t.test(name, options, () => work().then(() => soak.audit()));

  try {
    await trial(`${KILLS * TASKS_PER_KILL} tasks and ${KILLS} kills`, {}, async () => {
      for (let kill = 0; kill < KILLS; kill++) await soak.round();
      await soak.served(async () => {});
      assert.equal(soak.added.size, KILLS * TASKS_PER_KILL);
    });

    await trial('an agent that prints garbage, a 100 MB line, or nothing', {}, () =>
      soak.served(async () => {
        await world.reaches(await soak.add('cli', 'Garbage'), 'done');
        const flood = await soak.add('cli', 'Flood');
        await world.reaches(flood, 'done');
        assert.ok((await world.ok('log', flood)).length < 100_000);
        await world.reaches(await soak.add('cli', 'Mute'), 'failed');
      }));

    await trial('a full disk', ownDisk, () =>
      soak.served(async () => {
        const ids = [await soak.add('api'), await soak.add('api'), await soak.add('api')];
        await world.reaches(ids[0], (task) => task.state !== 'queued');
        const ballast = join(world.data, 'ballast');
        try {
          assert.throws(() => writeFileSync(ballast, Buffer.alloc(DISK_MIB << 20)), { code: 'ENOSPC' });
          // The store's files may have room to spare inside them.
          const large = () => world.run('add', 'Large', 'x'.repeat(100_000), '--for', 'workers');
          assert.match(await until('a refusal', async () => (await large()).err), /disk/);
          for (const door of Object.keys(soak.doors)) await soak.add(door);
          const summary = async () => (await world.json('status')).summary;
          await until(async () => `the cause, not: ${await summary()}`, async () => /disk/.test(await summary()), 20);
        } finally {
          rmSync(ballast);
        }
      }));

    await trial('a disk that fills while tasks wait', ownDisk, async () => {
      await soak.add('cli');
      const ballast = join(world.data, 'ballast');
      // With the hours closed nothing runs, so no failed write has told the queue.
      const hour = (ahead) => `${(new Date().getUTCHours() + ahead) % 24}:00`;
      await world.set({ hours: `${hour(2)}-${hour(3)}` });
      await soak.served(async () => {
        try {
          assert.throws(() => writeFileSync(ballast, Buffer.alloc(DISK_MIB << 20)), { code: 'ENOSPC' });
          assert.equal((await world.json('status')).reason_code, 'disk_full');
        } finally {
          rmSync(ballast);
          await world.set({ hours: 'all day' });
        }
      });
    });

    await trial('a read-only data folder', ownDisk, async () => {
      await soak.add('cli');
      assert.ok(mount('-o', 'remount,ro', world.data));
      try {
        for (const command of [['add', 'Refused', '--dir', soak.app], ['serve', '--port', '0', '--no-open']]) {
          const { code, err } = await world.run(...command);
          assert.equal(code, 1);
          assert.match(err, /writable/);
        }
      } finally {
        mount('-o', 'remount,rw', world.data);
      }
      await soak.served(async () => {});
    });

    await trial('clock jumps', { skip: !FAKETIME && 'libfaketime is not installed' }, async () => {
      const clock = join(world.dir, 'clock');
      const jump = (hours) => (writeFileSync(`${clock}.new`, `${hours}h`), renameSync(`${clock}.new`, clock));
      jump('+0');
      const options = { FAKETIME_NO_CACHE: '1', FAKETIME_DISABLE_SHM: '1', DONT_FAKE_MONOTONIC: '1', NO_FAKE_STAT: '1' };
      Object.assign(world.env, { LD_PRELOAD: FAKETIME, FAKETIME_TIMESTAMP_FILE: clock, ...options });
      await soak.served(async () => {
        for (const hours of ['+9', '-30', '+200', '+0']) {
          const during = await soak.add('api');
          await world.reaches(during, (task) => task.state !== 'queued');
          jump(hours);
          const task = await world.reaches(await soak.add('api'), 'done');
          assert.ok(Math.abs(Date.parse(task.created_at) - Date.now() - hours * 3600_000) < 600_000, 'the clock has moved');
        }
      });
    });
  } finally {
    if (isMounted) spawnSync('umount', ['-l', world.data]);
  }
});
