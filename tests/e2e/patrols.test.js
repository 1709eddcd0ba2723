// Patrols, through the browser and the real Claude Code.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { openPage, useScript } from './support/browser.js';
import { bash, say, structured } from './support/mock-api.js';
import { World, read, until, write } from './support/world.js';

const press = (within, name) => within.getByRole('button', { name, exact: true }).click();
const survey = (...titles) => structured({ candidates: titles.map((title) => ({ title, detail: `About ${title}.` })) });
const patrol = async (world, name) => (await world.json('patrol')).find((found) => found.name === name);

async function addTarget(page, name, dir, check) {
  const card = page.locator(`#patrol-${name}`);
  if (!(await card.getByLabel('Folder').isVisible())) await card.getByText('Add a target').click();
  await card.getByLabel('Folder').fill(dir);
  await card.getByLabel('Check').fill(check);
  await press(card, 'Add target');
  await card.locator(`[title="${dir}"].title`).waitFor();
  return card;
}

test('survey, tick two of three, fix: the third is never sent and stays declined', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'page.txt': 'old\n' });
  world.mock.answers = [
    { tool: 'Write', input: { file_path: 'sneaked.txt', content: 'x' } },
    bash('echo x > sneaked.txt'),
    survey('Tiny buttons', 'Hidden search', 'Loud colours'),
  ];
  world.mock.turns = [bash('ls > page.txt'), say('Both done.')];
  await world.serve();
  const page = await openPage(t, world);
  await page.getByRole('link', { name: 'Patrols' }).click();
  const card = await addTarget(page, 'usability', app, 'true');
  await card.getByText('starts only when 5-hour usage is 0%').waitFor();
  await press(card, 'Run now');

  await page.getByRole('link', { name: 'Queue' }).click();
  await page.getByRole('button', { name: 'Fix the 0 chosen', disabled: true }).waitFor();
  for (const title of ['Tiny buttons', 'Loud colours']) await page.locator('#needs-you').getByLabel(title).check();
  const offered = world.mock.of('reader')[0].tools.filter((tool) => tool !== 'DeferredToolPlaceholder');
  assert.deepEqual(offered.sort(), ['Glob', 'Grep', 'Read', 'StructuredOutput']);
  assert.match((await world.run('patrol', 'run', 'usability')).err, /pick or dismiss/);
  await page.getByLabel('An instruction of your own').fill('Keep the logo');
  await press(page, 'Fix the 2 chosen');
  await world.reaches('task-2', 'done');

  const [fix] = world.mock.of('author');
  assert.match(fix.text, /Tiny buttons[^]*Loud colours[^]*Keep the logo/);
  assert.doesNotMatch(fix.text, /Hidden search/);
  assert.match(world.mock.of('reader').at(-1).text, /beyond the items and the instruction in the request is a serious finding/);
  assert.equal(read(app, 'page.txt'), 'page.txt\n', 'the survey left no file in the working copy');
  assert.ok(!existsSync(join(app, 'sneaked.txt')));

  world.mock.answers = [survey('hidden search', 'Slow start')];
  await page.getByRole('link', { name: 'Patrols' }).click();
  await press(card, 'Run now');
  await page.getByLabel('Slow start').waitFor();
  assert.match(world.mock.of('reader').at(-1).text, /declined these[^]*Hidden search/);
  assert.equal(await page.getByLabel('hidden search').count(), 0);
  await press(page, 'Dismiss all');
  await card.getByText('it has had its round').waitFor();
  assert.equal((await patrol(world, 'usability')).rounds, 2);
});

test('a broken neighbour stops the round by name, and holds up no other repository', async (t) => {
  const world = await World.create(t);
  const mono = world.repo({ 'shop/a.txt': '', 'blog/a.txt': '' }, 'mono');
  const other = world.repo({ 'a.txt': '' }, 'other');
  world.mock.usage.five_hour = 0;
  world.mock.turns = [say('Nothing is wrong here.'), bash('touch mended'), say('Mended.')];
  await world.ok('pause');
  await world.serve();
  const page = await openPage(t, world);
  await page.getByRole('link', { name: 'Patrols' }).click();
  await addTarget(page, 'bugs', join(mono, 'shop'), 'true');
  await addTarget(page, 'bugs', other, 'true');
  await world.ok('patrol', 'set', 'usability', '--pace', 'by hand');
  await world.ok('patrol', 'target', 'usability', join(mono, 'blog'), '--check', 'test -f mended');
  await page.getByRole('link', { name: 'Queue' }).click();
  await press(page, 'Resume');

  await page.locator('#needs-you').getByText('blog fails its tests (test -f mended), so nothing was touched').waitFor();
  const elsewhere = await until('the other round', async () => (await patrol(world, 'bugs')).last);
  assert.deepEqual([elsewhere.dir, elsewhere.result, world.mock.requests.length], [other, 'Found nothing', 1]);
  assert.deepEqual([(await world.json('show', '1')).cost_usd, (await world.json('status')).needs_you], [0, 1]);
  await press(page, 'Queue its fix');
  await world.reaches('task-3', 'done');
  assert.ok(existsSync(join(mono, 'blog/mended')));
  assert.equal((await world.json('list')).length, 3, 'one round a day');
});

test('articles go in order, and publishing runs only on the button', async (t) => {
  const world = await World.create(t);
  const site = world.repo(Object.fromEntries(['README', 'p1', 'p2', 'p3', 'p4'].map((name) => [`${name}.md`, 'Text.\n'])));
  const published = join(world.dir, 'published');
  await world.set({ [`folders.${site}.publish`]: `cat p1.md >> ${published}; echo Uploaded 4 pages` });
  await world.ok('patrol', 'target', 'articles', site, '--check', 'true');
  world.mock.answers = [survey('Explain the term')];
  world.mock.turns = [bash('echo It means this. >> p1.md'), say('Explained.')];
  await world.ok('patrol', 'run', 'articles');
  await world.ok('run', (await world.json('patrol', 'pick', 'articles', '1')).id);
  const [first, review] = world.mock.of('reader');
  assert.match(first.text, /- p1\.md\\n- p2\.md\\n- p3\.md\\n\\n/);
  assert.match(review.text, /invents, removes or alters the author's experiences/);
  world.mock.answers = [survey()];
  assert.match(await world.ok('patrol', 'run', 'articles'), /p4\.md \(task-3\): Found nothing/);

  await world.serve();
  const asAgent = { method: 'POST', headers: { authorization: `Bearer ${(await world.json('token', '--agent')).token}` } };
  assert.equal((await fetch(`${world.url}/api/v1/patrols/articles/publish`, asAgent)).status, 403);
  world.env.CLAUDECODE = '1';
  assert.match((await world.run('patrol', 'publish')).err, /needs a terminal/);
  const page = await openPage(t, world);
  await page.getByRole('link', { name: 'Patrols' }).click();
  await page.locator('.publishing').getByRole('link', { name: 'Explain the term' }).waitFor();
  assert.ok(!existsSync(published));
  await press(page, 'Publish');
  await page.locator('.publishing pre', { hasText: 'Uploaded 4 pages' }).waitFor();
  await page.getByText('Nothing is unpublished.').waitFor();
  assert.equal(read(published), 'Text.\nIt means this.\n');
});

test('a patrol from the settings file runs by itself, after the ordinary tasks', async (t) => {
  const world = await World.create(t);
  await useScript(world, { usage: [0, 10], turns: [{ when: 'stale links', run: ['echo new > a.txt'], say: 'Updated.' }] });
  write(world.data, { 'config.toml': `${read(world.data, 'config.toml')}\n[patrols.Links]\ninstructions = "Find stale links"\nkind = "direct"\n` });
  const app = world.repo({ 'a.txt': 'old\n' });
  await world.ok('patrol', 'target', 'links', app, '--check', 'true');
  await world.add(app, 'Ordinary', '--priority', 'low');
  await world.serve();
  await until('the round', async () => (await patrol(world, 'links')).last);
  const tasks = await Promise.all(['1', '2'].map((id) => world.json('show', id)));
  assert.deepEqual(tasks.map((task) => [task.state, task.patrol]), [['approval', null], ['done', 'links']]);
  assert.ok(tasks[0].updated_at <= tasks[1].created_at);
  assert.equal(read(app, 'a.txt'), 'new\n');
});
