// The page, in real Chromium.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { PHONE, assertAccessible, openPage, useScript } from './support/browser.js';
import { bash, say } from './support/mock-api.js';
import { World, read, until } from './support/world.js';

const press = (within, name) => within.getByRole('button', { name, exact: true }).click();

test('a task goes from add to undo with no terminal, through the real Claude Code', async (t) => {
  const world = await World.create(t, { 'quota.five_hour_cap': 5, approve: 'ask' });
  const app = world.repo({ 'a.txt': 'helo\n', Makefile: 'test:\n\tgrep -x hello a.txt\n' }, 'home/code/my app');
  const seen = withResolvers();
  world.mock.turns = [
    say('OFFPEAK_QUESTION: Which spelling?\n- hello\n- hallo'),
    bash('echo hello > a.txt'),
    { ...say('Spelled it **hello**.'), wait: seen.promise },
  ];
  await world.serve();
  const page = await openPage(t, world);
  await page.getByText('Put your spare quota to work').waitFor();

  const form = page.locator('#add');
  await form.getByLabel('What should be done?').fill('Fix the typo');
  for (const name of ['Browse', 'code/', 'my app/']) await press(form, name);
  await form.getByText(app, { exact: true }).waitFor();
  for (const name of ['Use this folder', 'make test', 'Try it']) await press(form, name);
  await form.getByText('The check fails for now.').waitFor();
  await press(form, 'Add to queue');
  await page.locator('#row-task-1').getByText('5-hour usage is 12%, and its cap is 5%').waitFor();
  await press(page.locator('#row-task-1'), 'Run now');

  await press(page.locator('#needs-you'), 'hello');
  await page.locator('#running .log').getByText('Bash echo hello').waitFor();
  seen.resolve();
  const card = page.locator('#needs-you #card-task-1');
  await card.locator('ins', { hasText: '+hello' }).waitFor();
  assert.match(await card.innerText(), /before: failed \(exit 2\); after: passed[^]*clean/);
  await until('the count in the title', async () => (await page.title()).startsWith('(1) '));
  await press(card, 'Approve');
  await page.locator('#finished').getByText('check passed').waitFor();
  assert.equal(read(app, 'a.txt'), 'hello\n');

  await page.getByRole('link', { name: 'History' }).click();
  page.once('dialog', (dialog) => dialog.accept());
  await press(page, 'Undo');
  await page.locator('#row-task-1').getByText('Undone').waitFor();
  assert.equal(read(app, 'a.txt'), 'helo\n');
});

test('the row of recent folders appears without taking the place of the check presets', async (t) => {
  const world = await World.create(t, { 'quota.five_hour_cap': 0 });
  await useScript(world, {});
  const folders = ['one', 'two'].map((name) => world.repo({ Makefile: 'test:\n\ttrue\n' }, name));
  await world.serve();
  const page = await openPage(t, world);
  const form = page.locator('#add');
  for (const [at, dir] of folders.entries()) {
    await form.getByLabel('What should be done?').fill('Tidy up');
    await form.locator('[name=dir]').fill(dir);
    await form.locator('.presets').getByText('make test').waitFor();
    await press(form, 'Add to queue');
    await page.locator(`#row-task-${at + 1}`).waitFor();
  }
  assert.equal(await form.locator('.chips:not(.presets) [data-fill=dir]').count(), 2);
  await form.locator('.presets').getByText('make test').waitFor();
});

function withResolvers() {
  let resolve;
  return { promise: new Promise((given) => (resolve = given)), resolve };
}

/** A daemon whose gate is shut, with one question waiting. */
async function quietWorld(t, script = {}) {
  const world = await World.create(t, { 'quota.five_hour_cap': 0 });
  await useScript(world, { ...script, turns: [...(script.turns ?? []), { say: 'OFFPEAK_QUESTION: Which?\n- this\n- that' }] });
  world.app = world.repo({ 'a.txt': 'a\n' });
  await world.ok('run', await world.add(world.app, 'Ask me'));
  world.daemon = await world.serve();
  return world;
}

test('updates leave typing, composing, ticks, folds, selection and scroll alone', async (t) => {
  const world = await quietWorld(t);
  for (let n = 0; n < 12; n++) await world.add(world.app, `Filler ${n}`);
  const page = await openPage(t, world, { viewport: { width: 1200, height: 500 } });
  let updates = 0;
  const update = async () => {
    const title = `News ${++updates}`;
    await world.add(world.app, title, '--priority', 'high');
    await page.getByRole('link', { name: title }).waitFor();
  };

  await page.getByText('More options').click();
  await page.getByLabel('Hold until I release it').check();
  await page.getByLabel('Priority').selectOption('low');
  const answer = page.getByLabel('Your answer');
  await answer.pressSequentially('one two');
  await answer.evaluate((field) => field.setSelectionRange(4, 7));
  await update();
  assert.deepEqual(await answer.evaluate((f) => [f === document.activeElement, f.value, f.selectionStart, f.selectionEnd]), [true, 'one two', 4, 7]);

  const ime = await page.context().newCDPSession(page);
  await ime.send('Input.imeSetComposition', { text: 'にほん', selectionStart: 3, selectionEnd: 3 });
  await update();
  await answer.dispatchEvent('keydown', { key: 'Enter', ctrlKey: true, isComposing: true });
  await ime.send('Input.insertText', { text: '日本' });
  await answer.dispatchEvent('keydown', { key: 'Enter', ctrlKey: true, keyCode: 229 });
  assert.equal(await answer.inputValue(), 'one 日本', 'the conversion replaced its reading');

  const filler = page.getByRole('link', { name: 'Filler 9' });
  await filler.evaluate((link) => (document.activeElement.blur(), link.scrollIntoView(), getSelection().selectAllChildren(link)));
  const { y } = await filler.boundingBox();
  await update();
  await world.ok('move', 'task-11', 'top');
  await page.locator('#row-task-11').getByText('next', { exact: true }).waitFor();
  assert.equal(await page.evaluate(() => getSelection().toString()), 'Filler 9');
  assert.ok(y >= 0 && (await page.evaluate(() => scrollY)) > 500, 'the page did not jump to the top');
  assert.equal((await world.json('show', '1')).state, 'question', 'the Enter of a conversion sent nothing');

  for (const when of ['after updates', 'after a reload']) {
    const kept = [await answer.inputValue(), await page.getByLabel('Hold until I release it').isChecked(), await page.getByLabel('Priority').inputValue()];
    assert.deepEqual(kept, ['one 日本', true, 'low'], when);
    assert.ok(await page.getByLabel('Priority').isVisible(), when);
    await page.reload();
  }
  await answer.press('Control+Enter');
  await until('the answer', async () => (await world.ok('show', '1')).includes('Answered: one 日本'));
});

test('a card that is being written in stays until the writer leaves it', async (t) => {
  const world = await quietWorld(t);
  const page = await openPage(t, world);
  await page.getByLabel('Your answer').pressSequentially('half a thought');
  await world.ok('answer', '1', 'from elsewhere', '--later');
  await page.locator('#row-task-1').waitFor();
  assert.equal(await page.getByLabel('Your answer').inputValue(), 'half a thought');
  await page.getByLabel('What should be done?').focus();
  await page.locator('#needs-you').waitFor({ state: 'detached' });
});

test('a lost connection is shown and heals, and a bookmark keeps working', async (t) => {
  const world = await quietWorld(t);
  const page = await openPage(t, world);
  world.daemon.kill('SIGKILL');
  await page.getByText('The connection to offpeak is lost').waitFor();
  await page.getByLabel('Your answer').fill('kept');
  await press(page, 'Answer and resume');
  await page.getByText('nothing was sent').waitFor();
  await world.add(world.app, 'While away');
  await world.serve({ port: new URL(world.url).port });
  await page.getByRole('link', { name: 'While away' }).waitFor();
  await page.locator('#offline').waitFor({ state: 'hidden' });
  assert.equal(await page.getByLabel('Your answer').inputValue(), 'kept');
});

test('caps, pause, order, edit and settings work from the page, and errors come in its language', async (t) => {
  const world = await quietWorld(t);
  for (const title of ['First', 'Second']) await world.add(world.app, title);
  const page = await openPage(t, world);
  await press(page.locator('#row-task-3'), 'Move up');
  await page.locator('#row-task-3').getByText('next', { exact: true }).waitFor();
  await press(page, 'Pause');
  await page.locator('#summary').getByText('paused').waitFor();
  await page.getByText('Caps and hours').click();
  await page.getByLabel('Weekly cap').fill('７０％');
  await page.getByLabel('Allowed hours').fill('22:00-7:00');
  await press(page.locator('#gate'), 'Save');
  await page.getByText('cap 70%').waitFor();
  assert.equal(await world.json('config', 'get', 'hours'), '22:00-07:00');

  await page.locator('#row-task-2').getByLabel('More actions').click();
  await page.locator('#row-task-2').getByRole('link', { name: 'Edit' }).click();
  await page.getByLabel('Prompt').fill('First, reworded');
  await page.getByLabel('After').fill('3');
  await press(page, 'Save');
  await page.getByRole('heading', { name: 'First, reworded' }).waitFor();
  assert.deepEqual((await world.json('show', '2')).after, ['task-3']);

  await page.goto(`${world.url}/settings`);
  await page.locator('#doctor').getByText('scripted stand-in').waitFor();
  await page.locator('#folders summary').click();
  await page.getByLabel('The check of tasks that name none').fill('make all');
  await press(page.locator('#folders'), 'Save');
  await page.getByText('Saved').waitFor();
  assert.equal(await world.json('config', 'get', `folders.${world.app}.check`), 'make all');
  await press(page, '日本語');
  await page.getByLabel('週間の使用量がこの値未満').fill('lots');
  await press(page.locator('#quota'), '保存');
  await page.getByText('quota.weekly_cap に「lots」は使えません').waitFor();
});

test('the title marks what finished unseen, and notifications fire only once allowed', async (t) => {
  const world = await quietWorld(t, { turns: [{ when: 'Write', run: ['echo b > b.txt'], say: 'Wrote it.' }] });
  const page = await openPage(t, world);
  await page.addInitScript(() => {
    globalThis.told = [];
    globalThis.Notification = class {
      static permission = 'default';
      static requestPermission = async () => (globalThis.told.push('asked'), (this.permission = 'granted'));
      constructor(title, { body }) {
        globalThis.told.push(`${title} ${body}`);
      }
    };
    document.hasFocus = () => false;
  });
  await page.reload();
  await page.getByRole('button', { name: 'Notify me' }).waitFor();
  assert.deepEqual(await page.evaluate(() => globalThis.told), []);
  await press(page, 'Notify me');
  await world.ok('run', await world.add(world.app, 'Write b', '--check', 'test -f b.txt'));
  await world.ok('run', await world.add(world.app, 'Ask again'));
  await until('the title', async () => (await page.title()).startsWith('✓1 (2) '));
  const told = await until('three notices', () => page.evaluate(() => globalThis.told.length === 3 && globalThis.told));
  assert.match(told.join('\n'), /^asked\ntask-2: Write b Landed on main as \w+\ntask-3: Ask again Which\?$/);
});

test('markup in any field stays text, and every screen fits a phone and passes axe', async (t) => {
  const MARKUP = `<img src=/evil onerror=alert(1)><b class=evil>"'</textarea>`;
  const LONG = `${MARKUP} ![x](https://example.invalid/x.png) ${'unbroken'.repeat(40)}\n`.repeat(14);
  const world = await quietWorld(t, {
    turns: [
      { when: 'ask:', say: `OFFPEAK_QUESTION: ${MARKUP}\n- ${MARKUP}` },
      { when: 'change:', run: [`printf '%s' "$MESSAGE" > '<b class=evil>.test.js'; echo 'it.skip("<b class=evil>")' >> '<b class=evil>.test.js'`], say: LONG },
      { when: 'Fix the cause', say: MARKUP },
      { when: 'serious problems', say: LONG },
    ],
    answers: [
      { when: 'Review a change', data: { findings: [{ severity: 'serious', file: MARKUP, summary: MARKUP }] } },
      { when: 'survey', data: { candidates: [{ title: MARKUP, detail: MARKUP }] } },
    ],
  });
  const odd = world.repo({ 'a.md': 'a\n' }, '<b class=evil>');
  await world.ok('run', await world.add(odd, `ask: ${LONG}`, '--title', MARKUP));
  await world.ok('run', await world.add(odd, `change: ${LONG}`));
  await world.run('run', await world.add(odd, `change: ${MARKUP}`, '--check', `echo '<b class=evil>'; false`));
  await world.add(odd, LONG, '--model', MARKUP, '--check', MARKUP);
  await world.ok('project', 'new', MARKUP, '--task', MARKUP, '--manual');
  await fetch(`${world.url}/tasks/done?${new URLSearchParams({ id: 6, project: 1, details: LONG })}`);
  await fetch(`${world.url}/tasks/add?${new URLSearchParams({ title: MARKUP, description: LONG })}`);
  await fetch(`${world.url}/tasks/take?${new URLSearchParams({ agent: MARKUP })}`);
  await world.ok('patrol', 'set', 'my own', '--instructions', MARKUP);
  for (const name of ['my own', 'articles']) await world.ok('patrol', 'target', name, odd, '--check', MARKUP);
  await world.ok('patrol', 'run', 'my own');

  const screens = ['/', '/task/2', '/task/3', '/task/4', '/task/5', '/task/7', `/history?state=all&q=${encodeURIComponent('<b class=evil>')}`, '/patrols', '/projects', '/projects/1', '/settings', `/task/${encodeURIComponent('<b class=evil>')}`];
  for (const options of [{ colorScheme: 'light' }, { ...PHONE, colorScheme: 'dark', locale: 'ja-JP' }, PHONE]) {
    world.link = (await world.json('open', '--no-open')).url;
    const page = await openPage(t, world, options);
    for (const screen of screens) {
      await page.goto(world.url + screen);
      await page.evaluate(() => document.querySelectorAll('details:not(.menu)').forEach((fold) => (fold.open = true)));
      await page.waitForFunction(() => !document.querySelector(':is([data-fragment], [data-log]):empty'));
      assert.match(await page.locator('main').innerText(), /<b class=evil>/, screen);
      assert.equal(await page.locator('.evil, main img').count(), 0, screen);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), page.viewportSize().width, `${screen} is too wide`);
      if (options.colorScheme) await assertAccessible(page);
    }
  }
});

test('the demo shows a fixed check, a question, a change to approve and candidates to pick', async (t) => {
  const world = await World.create(t);
  await world.serve({ args: ['demo'] });
  const page = await openPage(t, world);
  await page.getByText('Demo: the agent is a script').waitFor();
  await page.getByText('fixing 1 of 3').first().waitFor();
  await page.locator('#finished #row-task-1').getByText('check passed').waitFor();
  await page.getByLabel('Totals are shown in cents').waitFor();
  await press(page.locator('#card-task-3'), 'Approve');
  await press(page, 'Thanks for stopping by!');
  for (const id of [2, 3]) await page.locator(`#finished #row-task-${id}`).waitFor();
  assert.deepEqual(world.mock.requests, []);
});
