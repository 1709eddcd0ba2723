// Cancelling, and being killed: nothing of a run survives, and nothing acknowledged is lost.
import assert from 'node:assert/strict';
import { chmodSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { bash, say } from './support/mock-api.js';
import { OFFPEAK, World, read, sleeper, until, write } from './support/world.js';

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

test('with no sandbox to contain them, cancel and kill -9 still leave no orphan', async (t) => {
  const world = await World.create(t, { 'agent.permissions': 'auto' });
  const [app, sleep] = [world.repo({ 'a.txt': '' }), sleeper()];
  await world.script([{ run: [sleep.command] }]);
  const id = await world.add(app, 'Sleep');
  for (const stop of [() => world.ok('cancel', id), (run) => run.kill('SIGKILL')]) {
    const run = world.start(OFFPEAK, ['run', id]);
    await until('both sleepers', () => sleep.alive() === 2);
    await stop(run);
    await until('the orphans to end', () => sleep.alive() === 0);
    await run.done;
  }
});

test('Ctrl-C pauses a manual run in its check, and the next goes on from there', async (t) => {
  const world = await World.create(t);
  const [app, sleep, go] = [world.repo({ 'a.txt': '' }), sleeper(), join(world.dir, 'go')];
  await world.script([{ run: ['echo once >> a.txt'] }]);
  const id = await world.add(app, 'Edit', '--check', `if [ -s a.txt ] && [ ! -e ${go} ]; then ${sleep.command}; fi`);
  const run = world.start(OFFPEAK, ['run']);
  await until('the check', () => sleep.alive() === 2);
  run.kill('SIGINT');
  await run.done;
  assert.deepEqual([sleep.alive(), (await world.json('show', id)).state], [0, 'queued']);
  write(world.dir, { go: '' });
  await world.expect(await world.task('run'), 'done');
  assert.equal(read(app, 'a.txt'), 'once\n');
});

// A git in front of the real one kills its caller around the step that matters.
const MOMENTS = [['before the commit', 'commit-tree *{tree} -p'], ['as the branch is locked', 'update-ref -m offpeak'], ['once the files have moved', '--refresh', true]];
for (const [command, moment, step, after] of ['approve', 'run'].flatMap((command) => MOMENTS.map((moment) => [command, ...moment]))) {
  test(`kill -9 of ${command} in landing, ${moment}: the repository is whole and the task lands once`, async (t) => {
    const world = await World.create(t, { approve: command === 'run' ? 'verified' : 'ask' });
    const [app, killed] = [world.repo({ 'a.txt': '' }), join(world.dir, 'killed')];
    await world.script([{ run: ['echo hello > a.txt'] }]);
    const id = await world.add(app, 'Greet', '--check', 'true');
    if (command === 'approve') await world.ok('run');
    const [git, kill] = [`PATH='${world.env.PATH}' git "$@"`, `touch ${killed}; kill -9 $PPID`];
    const pattern = step.replaceAll(' ', '\\ ');
    write(world.dir, { 'bin/git': `#!/bin/sh\ncase "$*" in *${pattern}*) ${after ? `${git}; ${kill}` : `${kill}; ${git}`};; *) ${git};; esac\n` });
    chmodSync(join(world.dir, 'bin/git'), 0o755);
    await world.start(OFFPEAK, [command, id], { env: { PATH: `${world.dir}/bin:${world.env.PATH}` } }).done;
    assert.ok(existsSync(killed));

    await world.serve();
    await world.reaches(id, 'done');
    assert.deepEqual([world.git(app, 'log', '--format=%s'), world.git(app, 'status', '--porcelain')], ['Greet\nStart', '']);
    world.git(app, 'fsck', '--strict');
  });
}
