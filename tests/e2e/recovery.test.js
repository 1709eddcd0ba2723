// Cancelling, and being killed: nothing of a run survives, and nothing acknowledged is lost.
import assert from 'node:assert/strict';
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { bash, say } from './support/mock-api.js';
import { World, read, sleeper, until, write } from './support/world.js';

async function asleepInMidTask(t, settings, ...flags) {
  const world = await World.create(t, { 'quota.pacing': false, ...settings });
  const [app, sleep] = [world.repo({ 'a.txt': '' }), sleeper()];
  world.mock.turns = [bash(`echo half > half.txt; ${sleep.command}`), bash('echo hello > a.txt'), say('Done.')];
  const id = await world.add(app, 'Greet', '--check', 'grep hello a.txt', ...flags);
  const daemon = await world.serve();
  await until('the agent to start both sleepers', () => sleep.alive() === 2);
  return { world, app, id, daemon, sleep };
}

test('cancel ends the agent and all its descendants, and keeps the work', async (t) => {
  const { world, app, id, sleep } = await asleepInMidTask(t);
  await world.expect(await world.task('cancel', id), 'cancelled', 'cancelled');
  assert.equal(sleep.alive(), 0);
  assert.deepEqual((await world.json('show', id)).evidence.change.files.map((file) => file.path), ['half.txt']);
  await world.ok('retry', id);
  await world.reaches(id, 'done');
  assert.equal(read(app, 'half.txt'), 'half\n');
});

test('kill -9 of the daemon stops the agent; the task goes on, without the sandbox\'s placeholders', async (t) => {
  const { world, app, id, daemon, sleep } = await asleepInMidTask(t);
  daemon.kill('SIGKILL');
  await until('the orphans to end', () => sleep.alive() === 0);
  assert.equal((await world.json('show', id)).reason_code, 'interrupted');
  await world.serve();
  await world.reaches(id, 'done');
  assert.match(world.mock.of('author')[1].text, /echo half[^]*You were interrupted/);
  assert.equal(world.git(app, 'ls-files'), 'a.txt\nhalf.txt');
});

for (const [where, flags] of [['in a copy', []], ['in place', ['--in-place']]]) {
  test(`kill -9 of Claude Code itself leaves no placeholder, ${where}`, async (t) => {
    const world = await World.create(t);
    const [app, sleep, pid] = [world.repo({ 'a.txt': '' }), sleeper(), join(world.dir, 'pid')];
    write(world.dir, { claude: `#!/bin/sh\necho $$ > ${pid}\nexec "${await world.json('config', 'get', 'agent.command')}" "$@"\n` });
    chmodSync(join(world.dir, 'claude'), 0o755);
    await world.set({ 'agent.command': join(world.dir, 'claude') });
    world.mock.turns = [bash(sleep.command), bash('echo hello > a.txt'), say('Done.')];
    const running = world.work(app, 'Greet', '--check', 'grep hello a.txt', ...flags);
    await until('the agent to start both sleepers', () => sleep.alive() === 2);
    process.kill(Number(read(pid)), 'SIGKILL');

    const task = await world.expect(await running, 'done');
    assert.equal(sleep.alive(), 0);
    assert.deepEqual(task.evidence.change.files.map((file) => file.path), ['a.txt']);
    assert.equal(world.git(app, 'status', '--porcelain'), flags.length ? ' M a.txt' : '');
  });
}
