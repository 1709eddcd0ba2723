// In the page, an action applies once, and only to what was in view.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { openPage, useScript } from './support/browser.js';
import { World, read, until } from './support/world.js';

async function setUp(t, turns) {
  const world = await World.create(t);
  await useScript(world, { turns });
  return { world, app: world.repo({ 'a.txt': '' }) };
}

async function open(t, world) {
  await world.serve();
  return openPage(t, world);
}

const button = (within, name) => within.getByRole('button', { name, exact: true });

test('a tab that has missed an update can neither approve nor answer', async (t) => {
  const { world, app } = await setUp(t, [{ when: 'Ask', say: 'OFFPEAK_QUESTION: Keep it?\n- Yes' }, { when: 'answered', say: 'OFFPEAK_QUESTION: Drop it?\n- Yes' }, { run: ['echo more >> a.txt'] }]);
  for (const prompt of ['Edit', 'Ask']) await world.work(app, prompt);
  const page = await open(t, world);
  await button(page, 'Approve').waitFor();
  await page.route(`${world.url}/`, (route) => route.abort());
  await world.ok('revise', '1', 'More');
  await world.ok('answer', '2', 'No');
  await world.reaches('1', 'approval');
  await world.reaches('2', 'question');
  for (const name of ['Approve', 'Yes']) {
    const [response] = await Promise.all([page.waitForResponse(/api\/v1\/tasks\/task-\d$/), button(page, name).click()]);
    assert.equal(response.status(), 409);
    await page.getByText('It has changed since it was shown to you.').waitFor();
  }
  assert.equal(read(app, 'a.txt'), '');
});

test('a double click acts once, though the next card slides under it', async (t) => {
  const { world, app } = await setUp(t, [{ when: 'Ask', say: 'OFFPEAK_QUESTION: Go on?\n- Yes' }, { run: ['sleep 600'] }]);
  for (let n = 0; n < 2; n++) await world.work(app, 'Ask');
  const page = await open(t, world);
  const posts = [];
  page.on('request', (request) => request.method() === 'POST' && posts.push(request.url()));
  const first = page.locator('#needs-you #card-task-1');
  await button(first, 'Yes').click();
  await first.waitFor({ state: 'detached' });
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await button(page, 'Pause').click();
  await button(page, 'Resume').waitFor();
  assert.deepEqual(posts.map((url) => url.split('/').at(-1)), ['task-1', 'queue']);
});

test('an unsaved setting does not overwrite a change made elsewhere, with or without a reload', async (t) => {
  const { world } = await setUp(t, []);
  const page = await open(t, world);
  const field = (key) => page.locator(`[name="quota.${key}"]`);
  for (const [value, leave] of [[60, true], [65, false]]) {
    await page.goto(`${world.url}/settings`);
    await field('weekly_cap').fill('99');
    if (leave) await page.goto(`${world.url}/history`);
    await world.set({ 'quota.weekly_cap': value });
    if (leave) await page.goto(`${world.url}/settings`);
    await page.locator(`[name="quota.weekly_cap"][value="${value}"]`).waitFor();
    await field('five_hour_cap').fill(String(value - 30));
    await button(page.locator('#quota'), 'Save').click();
    await until('the save', async () => (await world.json('config', 'get', 'quota.five_hour_cap')) === value - 30);
    assert.equal(await world.json('config', 'get', 'quota.weekly_cap'), value);
  }
});

test('Export everything gives the file, and a new patrol cannot take a name that exists', async (t) => {
  const { world, app } = await setUp(t, []);
  await world.add(app, 'Kept', '--hold');
  const page = await open(t, world);
  await page.goto(`${world.url}/settings`);
  const [download] = await Promise.all([page.waitForEvent('download'), page.getByText('Export everything').click()]);
  assert.equal(JSON.parse(readFileSync(await download.path())).tasks[0].title, 'Kept');

  await page.goto(`${world.url}/patrols`);
  await page.getByLabel('Name', { exact: true }).fill('Bugs');
  await page.getByLabel('What should it look for?').fill('Mine');
  await button(page, 'Create').click();
  await page.getByText('There is a patrol named bugs already.').waitFor();
});

test('a cancelled task that edited the folder offers Discard, and Delete says what stays', async (t) => {
  const { world, app } = await setUp(t, [{ run: ['echo agent > a.txt'], say: 'OFFPEAK_QUESTION: More?' }]);
  await world.ok('cancel', (await world.work(app, 'Edit', '--in-place')).id);
  const page = await open(t, world);
  await page.goto(`${world.url}/task/1`);
  assert.match(await button(page, 'Delete').getAttribute('data-confirm'), /edits stay in your folder/);
  page.once('dialog', (dialog) => dialog.accept());
  await button(page, 'Discard').click();
  await until('the edit to go', async () => (await world.json('show', '1')).reason_code === 'discarded');
  assert.equal(read(app, 'a.txt'), '');
});
