// The main job, through the real Claude Code in its sandbox.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { bash, say } from './support/mock-api.js';
import { World, read } from './support/world.js';

test('an edit, a failed check, a fix, a pass: it lands, and can be undone', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'a.txt': 'helo\n' });
  world.mock.turns = [bash('echo hallo > a.txt'), say('First try.'), bash('echo hello > a.txt'), say('Spelled it right.')];
  const id = await world.add(app, 'Fix the typo', '--check', 'grep -x hello a.txt || { echo still misspelt; exit 1; }');

  const shown = await world.ok('run');
  assert.match(shown, /fixing 1 of 3/);
  const task = await world.json('show', id);
  assert.deepEqual([task.state, task.fixes, task.evidence.baseline.exit_code, task.evidence.check.exit_code], ['done', 1, 1, 0]);
  assert.ok(task.cost_usd > 0);
  const [first, , fix] = world.mock.of('author');
  assert.match(first.text, /already failing/);
  assert.match(fix.text, /First try[^]*still misspelt/, 'the failure goes back to the same conversation');
  assert.equal(read(app, 'a.txt'), 'hello\n');
  assert.equal(world.git(app, 'log', '--format=%s by %an'), 'Fix the typo by Test\nStart by Test');
  assert.equal(world.git(app, 'status', '--porcelain'), '');

  assert.equal((await world.json('undo', id)).reason_code, 'undone');
  assert.equal(read(app, 'a.txt'), 'helo\n');
  assert.equal(world.git(app, 'rev-list', '--count', 'HEAD'), '3');
});
