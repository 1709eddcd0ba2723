// Landing and undoing in a repository that the person goes on using.
import assert from 'node:assert/strict';
import { chmodSync, existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { World, read, sleeper, until, write } from './support/world.js';

/** A verified change to a.txt and new.txt that waits for approval. */
async function waiting(t, { turns = [], check = 'true' } = {}) {
  const world = await World.create(t, { approve: 'ask', 'quota.pacing': false });
  const app = world.repo({ 'a.txt': 'old\n', 'b.txt': 'old\n' });
  await world.script([...turns, { run: ['echo agent > a.txt; echo agent > new.txt'], say: 'Changed it.' }]);
  const { id } = await world.expect(await world.work(app, 'Change', '--check', check), 'approval', 'ask');
  return { world, app, id, log: (...args) => world.git(app, 'log', '--format=%s', ...args).split('\n') };
}

test('on a branch that has moved, the check runs again first', async (t) => {
  const turns = [{ when: 'Fix the cause', run: ['rm poison'] }];
  const { world, app, id, log } = await waiting(t, { turns, check: 'test ! -e poison' });
  world.commit(app, { poison: '' });
  await world.expect(await world.task('approve', id), 'approval', 'ask');
  assert.deepEqual(log(), ['Mine', 'Start']);
  world.commit(app, { 'b.txt': 'mine\n' }, 'Harmless');
  await world.expect(await world.task('approve', id), 'done');
  assert.deepEqual(log(), ['Change', 'Harmless', 'Mine', 'Start']);
  assert.deepEqual([read(app, 'a.txt'), read(app, 'b.txt')], ['agent\n', 'mine\n']);
});

test('conflicts go back to the agent, and the result is reviewed again', async (t) => {
  const turns = [{ when: 'conflicts with it in: a.txt', run: ['grep -v "^[<=>]" a.txt > both; mv both a.txt'], say: 'Resolved.' }];
  const { world, app, id } = await waiting(t, { turns });
  world.commit(app, { 'a.txt': 'mine\n' });
  // Resolving spends quota, so it takes its turn in the queue.
  await world.refuses(/queued[^]*Conflicts +a\.txt/, 'approve', id);
  await world.expect(await world.task('run'), 'approval', 'ask');
  assert.match(await world.ok('show', id), /review 2×/);
  await world.expect(await world.task('approve', id), 'done');
  assert.equal(read(app, 'a.txt'), 'mine\nagent\n');
  assert.equal(world.git(app, 'log', '-1', '--format=%b'), 'Resolved.\n\nOffpeak-Task: task-1\nOffpeak-Check: true');
});

test('conflict markers never land', async (t) => {
  const { world, app, id, log } = await waiting(t, { turns: [{ when: 'conflicts with it' }] });
  world.commit(app, { 'a.txt': 'mine\n' });
  await world.task('approve', id);
  await world.expect(await world.task('run'), 'failed', 'conflicts');
  assert.match(await world.ok('show', id), /agent 3×/);
  assert.deepEqual([log(), read(app, 'a.txt')], [['Mine', 'Start'], 'mine\n']);
});

test('uncommitted work blocks landing only where it overlaps, and landing retries by itself', async (t) => {
  const { world, app, id } = await waiting(t);
  write(app, { 'a.txt': 'dirty\n', 'b.txt': 'staged\n', 'new.txt': 'untracked\n' });
  world.git(app, 'add', 'b.txt');
  const refused = await world.expect(await world.task('approve', id), 'approval', 'uncommitted_work');
  assert.match(refused.reason, /in a\.txt, new\.txt\./);
  assert.match(await world.ok('show', id), /Next +Commit or stash/);
  assert.deepEqual([read(app, 'a.txt'), read(app, 'new.txt')], ['dirty\n', 'untracked\n']);
  await world.serve();
  write(app, { 'a.txt': 'old\n' });
  rmSync(join(app, 'new.txt'));
  await world.reaches(id, 'done');
  assert.deepEqual([read(app, 'a.txt'), world.git(app, 'status', '--porcelain')], ['agent\n', 'M  b.txt']);
});

test('a branch in mid-rebase refuses until that is over', async (t) => {
  const { world, app, id, log } = await waiting(t);
  assert.throws(() => world.git(app, 'rebase', '--root', '--exec', 'false'));
  await world.expect(await world.task('approve', id), 'approval', 'branch_busy');
  world.git(app, 'rebase', '--abort');
  await world.expect(await world.task('approve', id), 'done');
  assert.deepEqual(log(), ['Change', 'Start']);
});

test('it lands on the recorded branch, wherever that is checked out', async (t) => {
  const { world, app, id, log } = await waiting(t);
  const elsewhere = join(world.dir, 'elsewhere');
  world.git(app, 'switch', '-qc', 'feature');
  world.git(app, 'worktree', 'add', '-q', elsewhere, 'main');
  await world.expect(await world.task('approve', id), 'done');
  assert.deepEqual([read(elsewhere, 'a.txt'), world.git(elsewhere, 'status', '--porcelain')], ['agent\n', '']);
  world.git(app, 'worktree', 'remove', elsewhere);
  await world.expect(await world.task('undo', id), 'cancelled', 'undone');
  assert.deepEqual([log('main'), log(), read(app, 'a.txt')], [['Revert "Change"', 'Change', 'Start'], ['Start'], 'old\n']);
});

test('a branch that is gone refuses, and the change can be sent to another', async (t) => {
  const { world, app, id, log } = await waiting(t);
  world.git(app, 'branch', '-m', 'trunk');
  await world.expect(await world.task('approve', id), 'approval', 'no_branch');
  await world.ok('edit', id, '--branch', 'trunk');
  await world.expect(await world.task('approve', id), 'done');
  assert.deepEqual(log('trunk'), ['Change', 'Start']);
});

test('neither a signing prompt nor a hook makes landing hang', async (t) => {
  const { world, app, id, log } = await waiting(t);
  const sleep = sleeper();
  const hang = `#!/bin/sh\n${sleep.command.split('; ').at(-1)}\n`;
  for (const name of ['prompt', 'pre-commit', 'commit-msg', 'post-merge', 'reference-transaction']) {
    write(app, { [`.git/hooks/${name}`]: hang });
    chmodSync(join(app, '.git/hooks', name), 0o755);
  }
  world.git(app, 'config', 'gpg.program', join(app, '.git/hooks/prompt'));
  world.git(app, 'config', 'commit.gpgsign', 'true');
  const refused = world.task('approve', id);
  await until('the prompt', sleep.alive);
  await world.expect(await refused, 'approval', 'signing');
  await until('the prompt to be ended', () => !sleep.alive());
  world.git(app, 'config', 'commit.gpgsign', 'false');
  await world.expect(await world.task('approve', id), 'done');
  assert.deepEqual(log(), ['Change', 'Start']);
});

test('undo takes out one task among later commits, and refuses by name where it cannot', async (t) => {
  const { world, app, id } = await waiting(t);
  await world.ok('approve', id);
  write(app, { 'a.txt': 'mine\n' });
  await world.refuses(/uncommitted changes in a\.txt/, 'undo', id);
  world.commit(app, { 'a.txt': 'mine\n' });
  await world.refuses(/same lines in a\.txt/, 'undo', id);
  await world.expect(await world.json('show', id), 'done');
  world.commit(app, { 'a.txt': 'agent\n', 'b.txt': 'later\n' });
  await world.expect(await world.task('undo', id), 'cancelled', 'undone');
  assert.deepEqual([read(app, 'a.txt'), read(app, 'b.txt'), existsSync(join(app, 'new.txt'))], ['old\n', 'later\n', false]);
});
