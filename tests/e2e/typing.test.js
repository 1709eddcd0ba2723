// The command line, given what people really type and paste.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { OFFPEAK, World } from './support/world.js';

test('approve takes several tasks, and a project only where one is named', async (t) => {
  const world = await World.create(t, { approve: 'ask' });
  await world.script([{ run: ['echo new > a.txt'] }]);
  for (const name of ['a', 'b', 'c', 'd']) await world.work(world.repo({ 'a.txt': '' }, name), 'Change', '--check', 'true');
  const done = async () => (await world.json('list', '--state', 'done')).map((task) => task.id).sort();
  await world.refuses(/task-9 not found/, 'approve', '1', '9');
  await world.refuses(/proj-1 not found/, 'approve', 'proj-1', '2');
  assert.deepEqual(await done(), []);
  await world.ok('approve', '1', '2');
  await world.ok('approve', 'task-3', 'task-4');
  assert.deepEqual(await done(), ['task-1', 'task-2', 'task-3', 'task-4']);
});

test('a suggested command can be pasted, whatever the folder is called', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'a.md': '' }, "Ann's app");
  await world.refuses(/articles patrol is off[^]*patrol target articles FOLDER/, 'patrol', 'run', 'articles');
  await world.ok('patrol', 'target', 'articles', app);
  const hints = { check: await world.ok('checks', '--dir', app), publish: (await world.run('patrol', 'publish')).err };
  for (const [key, hint] of Object.entries(hints)) {
    const pasted = await world.start('/bin/sh', ['-c', `"$0" ${hint.match(/config set .*/)[0]}`, OFFPEAK]).done;
    assert.equal(pasted.code, 0, pasted.err);
    assert.equal(await world.json('config', 'get', `folders.${app}.${key}`), 'COMMAND');
  }
});

test('what an input method gives is understood, and an empty listing says why', async (t) => {
  const world = await World.create(t);
  world.repo({ 'a.txt': '' }, 'home/app');
  assert.match(await world.ok('list'), /No tasks\. Add one/);
  for (const title of ['VERSION 定数を公開する', 'ＡＰＩ を直す']) await world.add('～/app', title);
  assert.match(await world.ok('list', '--search', 'ＶＥＲＳＩＯＮ'), /task-1/);
  assert.match(await world.ok('list', '--search', 'ＡＰＩ'), /task-2/);
  assert.match(await world.ok('list', '--state', 'question'), /No task matches/);
  assert.doesNotMatch(await world.ok('list'), /PRI/);
  assert.doesNotMatch((await world.run('patrol', 'pick', 'usability', '１', '3')).err, /invalid digit/);
});
