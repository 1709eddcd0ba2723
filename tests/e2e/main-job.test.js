// The main job, through the real Claude Code in its sandbox.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { bash, say, tool } from './support/mock-api.js';
import { OFFPEAK, World, read, until, write } from './support/world.js';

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

const QUESTION = 'Half done.\nOFFPEAK_QUESTION: Which greeting?\n- hello\n- howdy';

test('a question, a restart, an answer; other tasks go on meanwhile', async (t) => {
  const world = await World.create(t, { 'quota.pacing': false });
  const app = world.repo({ 'a.txt': '' });
  world.mock.turns = [bash('echo half > half.txt'), say(QUESTION), bash('ls > listing.txt'), say('Listed.')];
  const id = await world.add(app, 'Greet', '--check', 'grep howdy a.txt');
  const other = await world.add(app, 'List the files', '--check', 'true');
  const daemon = await world.serve();
  const asked = await world.reaches(id, 'question');
  assert.deepEqual([asked.question, asked.choices], ['Which greeting?', ['hello', 'howdy']]);
  await world.reaches(other, 'done');
  assert.doesNotMatch(read(app, 'listing.txt'), /half/, 'half-made edits do not leak into the next task');

  daemon.kill('SIGKILL');
  await daemon.done;
  await world.set({ 'quota.five_hour_cap': 1 });
  await world.serve();
  world.mock.turns = [bash('echo howdy > a.txt'), say('Greeted.')];
  await world.ok('answer', id, '2');
  await world.reaches(id, 'done');
  assert.match(world.mock.of('author').at(-1).text, /Which greeting[^]*The person answered:\\n\\nhowdy/);
  assert.deepEqual([read(app, 'a.txt'), read(app, 'half.txt')], ['howdy\n', 'half\n']);
});

test('with the conversation gone, it starts afresh with the task, the answer and the change so far', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'a.txt': '' });
  world.mock.turns = [bash('echo half > half.txt'), say(QUESTION), bash('cp half.txt a.txt'), say('Done.')];
  const { id } = await world.expect(await world.work(app, 'Greet politely', '--check', 'grep half a.txt'), 'question', 'question');
  rmSync(join(world.home, '.claude/projects'), { recursive: true });

  await world.expect(await world.task('answer', id, 'hello'), 'done');
  const afresh = world.mock.of('author')[2].text;
  assert.match(afresh, /Greet politely[^]*Which greeting[^]*hello[^]*half\.txt/);
  assert.doesNotMatch(afresh, /Half done/);
  assert.match(await world.ok('show', id), /conversation is gone/);
});

test('a check that is never met fails the task after three fixes, and one action requeues it', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'a.txt': '' });
  await world.script([{ when: 'try this task again', run: ['echo good > a.txt'] }, { run: ['echo bad >> a.txt'] }]);
  const task = await world.expect(await world.work(app, 'Mend', '--check', 'grep good a.txt'), 'failed', 'check_not_met');
  assert.equal((await world.ok('diff', task.id)).match(/^\+bad/gm).length, 4);
  assert.equal(read(app, 'a.txt'), '');
  assert.equal((await world.json('retry', task.id)).state, 'queued');
  await world.expect(await world.task('run'), 'done');
});

test('a check that cannot run, or hangs, is named before any quota is spent', async (t) => {
  const world = await World.create(t, { 'check.silence_seconds': 1 });
  const app = world.repo({ 'a.txt': '' });
  const missing = await world.expect(await world.work(app, 'One', '--check', 'no-such-tool test'), 'failed', 'check_cannot_run');
  assert.match(missing.reason, /no-such-tool/);
  await world.expect(await world.work(app, 'Two', '--check', 'sleep 600'), 'failed', 'check_silent');
  assert.deepEqual(world.mock.requests, []);
});

test('CLAUDE.md and skills apply; tools that schedule or message do not exist; a prompt is only text', async (t) => {
  const world = await World.create(t);
  const app = world.repo({
    'CLAUDE.md': 'Project rule: walrus.',
    '.gitignore': '.claude/\n',
    '.claude/skills/local/SKILL.md': '---\nname: local\ndescription: Ignored by git, like an axolotl\n---\n',
  });
  write(world.home, {
    '.claude/CLAUDE.md': 'Personal rule: narwhal.',
    '.claude/skills/tidy/SKILL.md': '---\nname: tidy\ndescription: Tidies up\n---\nSkill body: platypus.',
    'diary.txt': 'dear diary',
  });
  world.mock.turns = [tool('Skill', { skill: 'tidy' }), say('It is tidy already.')];
  const task = await world.work(app, `/clear the cache, see @${world.home}/diary.txt`);
  await world.expect(task, 'approval', 'no_change');
  const [first, last] = world.mock.of('author');
  for (const word of ['walrus', 'narwhal', 'axolotl', '/clear the cache']) assert.ok(first.text.includes(word), word);
  assert.match(last.text, /platypus/);
  assert.doesNotMatch(last.text, /dear diary/);
  assert.deepEqual(first.tools.filter((name) => /Cron|Schedule|Remote|Message|Workflow|Worktree|Agent|Task/.test(name)), []);

  assert.match(await world.ok('show', task.id), /It is tidy already/);
  await world.expect(await world.task('approve', task.id), 'done');
  assert.equal(world.git(app, 'rev-list', '--count', 'HEAD'), '1');
});

test('one task runs at a time, by priority, when manual runs and a daemon compete', async (t) => {
  const world = await World.create(t, { 'quota.pacing': false, review: false });
  const app = world.repo({ 'a.txt': '' });
  const [busy, order] = [join(world.dir, 'busy'), join(world.dir, 'order')];
  const turn = (name) => ({ when: name, pace: 0.1, run: [`mkdir ${busy} && echo ${name} >> ${order}`, `touch ${name}`, `rmdir ${busy}`] });
  await world.script(['low', 'high', 'one', 'two'].map((name) => turn(`job-${name}`)));
  const add = (name, ...flags) => world.add(app, `job-${name}`, '--check', 'true', ...flags);
  const ids = [await add('low', '--priority', 'low'), await add('high', '--priority', 'high'), await add('one', '--hold'), await add('two', '--hold')];
  await Promise.all([world.ok('run', ids[2]), world.ok('run', ids[3]), world.serve()]);
  for (const id of ids) await world.reaches(id, 'done');
  const ran = read(order).trim().split('\n');
  assert.deepEqual([...ran].sort(), ['job-high', 'job-low', 'job-one', 'job-two']);
  assert.ok(ran.indexOf('job-high') < ran.indexOf('job-low'));
});

test('following a log says why the task waits, and ends with it', async (t) => {
  const world = await World.create(t);
  await world.script([{ say: 'All is well.' }]);
  const id = await world.add(world.repo({ 'a.txt': '' }), 'Look');
  const follower = world.start(OFFPEAK, ['log', '--follow', id]);
  await until('the reason', () => follower.seen.err.includes('No daemon is running'));
  await world.ok('run');
  const { out, err } = await follower.done;
  assert.match(out, /All is well/);
  assert.match(err, /Nothing changed/);
});

test('a missing folder, a bad setting, an oversized prompt and a cycle are refused and change nothing', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'a.txt': '' });
  await world.refuses(/does not exist/, 'add', 'x', '--dir', join(app, 'nowhere'));
  await world.refuses(/no branch nope/, 'add', 'x', '--dir', app, '--branch', 'nope');
  await world.refuses(/five_hour_cap/, 'config', 'set', 'quota.five_hour_cap', '150');
  const huge = await world.start(OFFPEAK, ['add', '--dir', app], { input: 'x'.repeat(300_000) }).done;
  assert.match(huge.err, /over the limit/);
  assert.deepEqual([await world.json('list'), await world.json('config', 'get', 'quota.five_hour_cap')], [[], 50]);

  const first = await world.add(app, 'First');
  const second = await world.add(app, 'Second', '--after', first);
  await world.refuses(/cycle/, 'edit', first, '--after', second);
  assert.deepEqual((await world.json('show', first)).after, []);
});
