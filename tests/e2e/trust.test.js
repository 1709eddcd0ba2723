// What the reviewer and the author see of each other, and of their own earlier turns.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { bash, say, structured, tool, toolResults } from './support/mock-api.js';
import { World, read } from './support/world.js';

const SERIOUS = { findings: [{ severity: 'serious', file: 'a.txt', summary: 'The greeting is rude' }] };

test('a serious finding is fixed in round two, and the reviewer never hears the author', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'a.txt': '' });
  world.mock.turns = [bash('echo oi > a.txt; git commit -qam "zebra message"'), say('Trust me, zebra.'), bash('echo hello > a.txt'), say('Polite now, zebra.')];
  const search = tool('Grep', { pattern: 'oi|z.bra', path: '.', output_mode: 'content' });
  world.mock.answers = [search, tool('Read', { file_path: '.git/COMMIT_EDITMSG' }), structured(SERIOUS)];
  const task = await world.expect(await world.work(app, 'Greet the guest', '--check', 'test -s a.txt'), 'done');

  assert.equal(task.review_rounds, 1);
  assert.match(world.mock.of('author')[2].text, /Trust me[^]*The greeting is rude/);
  const reviews = world.mock.of('reader');
  assert.match(reviews[0].text, /Greet the guest[^]*\+oi/);
  assert.match(toolResults(reviews[1])[0], /a\.txt:1:oi/, 'it can read the changed files');
  assert.match(reviews[3].text, /\+hello/);
  assert.doesNotMatch(reviews[3].text, /is rude/, 'each review is a new conversation');
  assert.doesNotMatch(reviews.map((review) => review.text).join(), /zebra/);
  assert.deepEqual(reviews[0].tools.filter((name) => !name.endsWith('Placeholder')).sort(), ['Glob', 'Grep', 'Read', 'StructuredOutput']);
  assert.deepEqual([read(app, 'a.txt'), world.git(app, 'log', '--format=%s')], ['hello\n', 'Greet the guest\nStart']);
  assert.match(await world.ok('show', task.id), /1 file[^]*before: failed[^]*after: passed[^]*clean[^]*agent 2×, check 2×, review 2×/);
});

test('no verdict is not a pass; revise goes to the same conversation', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'a.txt': '' });
  world.mock.turns = [bash('echo hi > a.txt'), say('First go.'), bash('echo hello > a.txt'), say('Longer.')];
  world.mock.answers = Array(4).fill(say('Looks good to me!'));
  const { id } = await world.expect(await world.work(app, 'Greet', '--check', 'true'), 'approval', 'no_verdict');
  assert.equal(read(app, 'a.txt'), '');
  await world.expect(await world.task('revise', id, 'Make it longer'), 'done');
  assert.match(world.mock.of('author')[2].text, /First go[^]*Make it longer/);
});
