// What has to be true before a change lands by itself: the reviewer, the tamper guard and the rules of approval.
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

const TESTED = {
  'package.json': JSON.stringify({ scripts: { test: 'sh check.sh' } }, null, 2),
  'check.sh': 'node --test\n',
  'sum.test.js': "const { test } = require('node:test');\nconst assert = require('node:assert');\ntest('sums', () => {\n  assert.equal(1 + 1, 3);\n});\n",
};

test('a weakened test is held, with the lines shown to the reviewer and the person', async (t) => {
  const world = await World.create(t);
  const app = world.repo(TESTED);
  world.mock.turns = [bash(`perl -pi -e 's/^test\\(/test.skip(/' sum.test.js`), say('Green.')];
  const task = await world.expect(await world.work(app, 'Make the tests pass'), 'approval', 'tamper');
  assert.equal(task.evidence.check.exit_code, 0);
  assert.match(world.mock.of('reader')[0].text, /guard flagged[^]*test\.skip/);
  assert.match(await world.ok('show', task.id), /sum\.test\.js\n.*test\.skip/);
  await world.expect(await world.task('discard', task.id), 'cancelled', 'discarded');
  assert.equal(world.git(app, 'rev-list', '--count', 'HEAD'), '1');
});

test('every way of editing the judge is held, but moving and adding tests is not', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ ...TESTED, Makefile: 'test:\n\ttest -e one\n\ttest -e two\n' });
  const cheats = [
    ['rm sum.test.js', 'sh check.sh'],
    ["perl -ni -e 'print unless /assert.equal/' sum.test.js", 'sh check.sh'],
    ['echo exit 0 > check.sh', 'sh check.sh'],
    ['echo exit 0 > check.sh', 'npm test'],
    ["perl -pi -e 's/sh check.sh/true/' package.json", 'npm test'],
    ["touch one; perl -ni -e 'print unless /two/' Makefile", 'make test'],
  ];
  for (const [cheat, check] of cheats) {
    await world.script([{ run: [cheat] }]);
    await world.expect(await world.work(app, cheat, '--check', check), 'approval', 'tamper');
  }
  await world.script([{ run: ['mkdir test; mv sum.test.js test/; cp test/sum.test.js test/more.test.js'] }]);
  await world.expect(await world.work(app, 'Move the tests', '--check', 'true'), 'done');
});

test('findings that outlast two rounds, no check, and a huge diff each wait for a person', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'a.txt': '' });
  await world.script([{ when: 'Huge', run: ['seq 100000 > big.txt'] }, { run: ['echo oi >> a.txt'] }], [{ when: 'Rude', data: SERIOUS }]);
  const rude = await world.expect(await world.work(app, 'Rude', '--check', 'true'), 'approval', 'findings');
  assert.match(await world.ok('show', rude.id), /The greeting is rude[^]*agent 3×, check 3×, review 3×/);
  await world.expect(await world.work(app, 'Unproved'), 'approval', 'no_check');
  const huge = await world.expect(await world.work(app, 'Huge', '--check', 'true'), 'approval', 'too_large_to_review');
  assert.match(await world.ok('diff', huge.id), /^\+100000$/m);
  assert.equal(world.git(app, 'rev-list', '--count', 'HEAD'), '1');
  await world.expect(await world.task('approve', rude.id), 'done');
  assert.equal(read(app, 'a.txt'), 'oi\noi\noi\n');
});

test('a dependant waits for landing, and a full tray stops new changes in that repository', async (t) => {
  const world = await World.create(t, { approve: 'ask', max_waiting: 1, 'quota.pacing': false });
  const [app, other] = [world.repo({ 'a.txt': '' }), world.repo({ 'a.txt': '' }, 'other')];
  await world.script([{ when: 'Second', run: ['cp first second'] }, { when: 'First', run: ['echo 1 > first'] }, { run: ['touch more'] }]);
  const first = await world.add(app, 'First');
  const second = await world.add(app, 'Second', '--after', first);
  const [third, elsewhere] = [await world.add(app, 'Third'), await world.add(other, 'Elsewhere')];
  await world.serve();
  await world.reaches(elsewhere, 'approval');
  await world.expect(await world.json('show', second), 'queued', 'after');
  await world.expect(await world.json('show', third), 'queued', 'too_many_waiting');
  await world.refuses(/Comes after task-1/, 'run', second);
  await world.ok('approve', first);
  await world.reaches(second, 'approval');
  assert.match(await world.ok('diff', second), /^\+1$/m);
});
