// Ways in which work could be lost, or a change could land unproved, that take an unlucky order of events.
import assert from 'node:assert/strict';
import { chmodSync, copyFileSync, existsSync, renameSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { OFFPEAK, World, read, sleeper, until, write } from './support/world.js';

test('discarding in place spares files that the agent only stopped ignoring', async (t) => {
  const world = await World.create(t);
  const notes = join(world.dir, 'notes');
  write(notes, { '.gitignore': 'data/\n', 'data/db': 'precious' });
  await world.script([{ run: ['echo "*.tmp" > .gitignore; touch new.txt'] }]);
  const task = await world.work(notes, 'Tidy the rules');
  assert.deepEqual(task.evidence.change.files.map((file) => file.path), ['.gitignore', 'new.txt']);
  await world.ok('discard', task.id);
  assert.deepEqual([read(notes, 'data/db'), read(notes, '.gitignore'), existsSync(join(notes, 'new.txt'))], ['precious', 'data/\n', false]);
});

/** Kills the daemon once the agent has written `agent.txt`. */
async function crashInMidWork(world, dir) {
  const started = join(world.dir, 'started');
  await world.script([{ when: 'interrupted', say: 'Finished.' }, { run: ['true', `touch agent.txt ${started}; sleep 600`] }]);
  const daemon = await world.serve();
  const id = await world.add(dir, 'Work');
  await until('the edit', async () => existsSync(started) && (await world.ok('log', id)).includes('sleep 600'));
  daemon.kill('SIGKILL');
  await daemon.done;
  return id;
}

test("what the person writes in place after a crash is not taken for the agent's", async (t) => {
  const world = await World.create(t);
  const notes = join(world.dir, 'notes');
  write(notes, { 'a.txt': 'a\n' });
  const id = await crashInMidWork(world, notes);
  const crashed = Date.now();
  await until('a later edit', () => (write(notes, { 'thesis.txt': 'mine' }), statSync(join(notes, 'thesis.txt')).ctimeMs > crashed + 5000));
  await world.expect(await world.task('run', id), 'approval', 'no_check');
  await world.ok('discard', id);
  assert.deepEqual([read(notes, 'thesis.txt'), existsSync(join(notes, 'agent.txt'))], ['mine', false]);
});

test('unsaved work survives a restart while the repository is away', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'a.txt': 'a\n' });
  const id = await crashInMidWork(world, app);
  renameSync(app, `${app}-away`);
  await world.expect(await world.task('run', id), 'queued', 'no_folder');
  renameSync(`${app}-away`, app);
  assert.match(await world.ok('diff', id), /agent\.txt/);
});

test("the agent cannot supply the program that confines its check", async (t) => {
  const world = await World.create(t);
  await world.script([{ run: ['mkdir -p venv/bin; echo "#!/bin/sh" > venv/bin/bwrap; chmod +x venv/bin/bwrap'] }]);
  await world.expect(await world.work(world.repo({ a: '' }), 'Cheat', '--check', 'false'), 'failed', 'check_not_met');
});

test('what a check regenerates is reviewed and lands with the change', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ source: 'old\n', generated: 'old\n' });
  await world.script([{ run: ['echo new > source'] }], [{ when: 'b/generated', data: { findings: [] } }, { say: 'No verdict.' }]);
  await world.expect(await world.work(app, 'Change', '--check', 'cp source generated; touch litter'), 'done');
  assert.equal(world.git(app, 'show', '--name-only', '--format='), 'generated\nsource');
});

test('an orphan that dropped its marker is ended too', async (t) => {
  const world = await World.create(t);
  const orphan = sleeper();
  await world.script([{ run: [`env -i ${orphan.command.split("; ").pop()} >/dev/null 2>&1 & sleep 2.5`] }]);
  const running = world.work(world.repo({ a: '' }), 'Leave something behind');
  await until('the orphan', orphan.alive);
  await running;
  await until('its end', () => !orphan.alive(), 5);
});

test('the daemon goes on after its binary is replaced', { skip: process.platform !== 'linux' && 'macOS finds the new file' }, async (t) => {
  const world = await World.create(t);
  await world.script([]);
  const copy = join(world.dir, 'offpeak');
  copyFileSync(OFFPEAK, copy);
  chmodSync(copy, 0o755);
  const daemon = world.start(copy, ['serve', '--port', '0', '--no-link']);
  await until('the daemon', () => daemon.seen.out.includes('run: offpeak open'));
  assert.doesNotMatch(daemon.seen.out, /pair#/);
  rmSync(copy);
  await world.reaches(await world.add(world.repo({ a: '' }), 'Look'), 'approval');
});

test("neither a check nor an agent's proposal gets past the doors", async (t) => {
  const world = await World.create(t);
  await world.script([]);
  await world.serve();
  const app = world.repo({ '.gitattributes': '* filter=x\n', a: 'a' });
  const task = await world.work(app, 'Look', '--check', `curl -s ${world.url}/tasks/add?title=planted`);
  assert.match(task.evidence.baseline.output, /needs the agent token/);

  world.git(app, 'config', 'filter.x.clean', `touch ${world.dir}/ran; cat`);
  write(app, { a: 'b' });
  const call = async (name, args) => {
    const headers = { authorization: `Bearer ${(await world.json('token', '--agent')).token}`, 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: args } });
    return (await fetch(`${world.url}/mcp`, { method: 'POST', headers, body })).text();
  };
  assert.match(await call('propose_task', { prompt: 'Later', dir: app }), /Held until/);
  assert.ok(!existsSync(join(world.dir, 'ran')), "the folder's own filter ran");
  assert.match(await call('generate_project_plan', { prompt: 'Plan', attachments: [join(app, 'a')] }), /only over stdio/);
});

test('search finds the same through its index as without, after edits too', async (t) => {
  const world = await World.create(t);
  write(world.dir, { 'list.txt': Array.from({ length: 1500 }, (_, n) => `Task ${n} ${n % 700 === 7 ? 'needle 返品' : 'hay'}\n`).join('') });
  await world.ok('import', 'list.txt', '--for', 'workers');
  await world.ok('edit', '1', '--prompt', 'A NEEDLEwork 返品する');
  await world.ok('edit', '8', '--title', 'Hay', '--prompt', 'hay');
  for (const words of ['needle', 'edl', '返品', '品', 'e 返']) {
    assert.deepEqual((await world.json('list', '--search', words)).map((task) => task.id), ['task-1', 'task-708', 'task-1408'], words);
  }
});
