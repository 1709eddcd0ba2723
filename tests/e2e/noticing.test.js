// Notifications and the system service, against loopback mocks and stand-ins for the desktop's programs.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { chmodSync, existsSync } from 'node:fs';
import http from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { useScript } from './support/browser.js';
import { OFFPEAK, World, read, until, write } from './support/world.js';

const linuxOnly = { skip: process.platform !== 'linux' && 'the stand-ins are for Linux programs' };

/** Puts programs on PATH that only note their arguments. Returns a reader of those notes. */
function standIn(world, names, then = '') {
  for (const name of names) {
    write(world.dir, { [`bin/${name}`]: `#!/bin/sh\necho "${name} $*" >> ${world.dir}/calls\n${then}`, calls: '' });
    chmodSync(join(world.dir, 'bin', name), 0o755);
  }
  world.env.PATH = `${join(world.dir, 'bin')}:${world.env.PATH}`;
  return () => read(world.dir, 'calls');
}

async function listener(t, failures = 0) {
  const posts = [];
  const server = http.createServer(async (request, response) => {
    const body = JSON.parse(Buffer.concat(await request.toArray()));
    if (failures-- > 0) return response.writeHead(503).end();
    posts.push({ path: request.url, ...body });
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return { posts, url: `http://127.0.0.1:${server.address().port}` };
}

test('a question reaches the desktop, ntfy and a webhook that fails at first', linuxOnly, async (t) => {
  const [ntfy, webhook] = [await listener(t), await listener(t, 1)];
  const world = await World.create(t, { 'notify.ntfy': `${ntfy.url}/my-topic`, 'notify.webhook': `${webhook.url}/hook`, 'notify.desktop': true });
  const calls = standIn(world, ['notify-send']);
  await useScript(world, { turns: [{ say: 'OFFPEAK_QUESTION: どちらにしますか？' }] });
  await world.serve();
  await world.add(world.repo({ a: '' }), '色を選ぶ');
  await until('the notices', () => ntfy.posts.length && webhook.posts.length && calls());
  const [title, message, url] = ['task-1: 色を選ぶ', 'どちらにしますか？', `${world.url}/task/task-1`];
  assert.deepEqual(ntfy.posts, [{ path: '/', topic: 'my-topic', title, message, click: url }]);
  assert.deepEqual(webhook.posts, [{ path: '/hook', event: 'question', task: 'task-1', title, message, url }]);
  assert.equal(calls(), `notify-send --app-name=offpeak -- ${title} ${message}\n${url}\n`);
  assert.deepEqual((await world.json('notify')).map(({ name, ok }) => [name, ok]), [['desktop', true], ['ntfy', true], ['webhook', true]]);
});

test('a stuck queue is told once, with its fix, and fails no task', async (t) => {
  const webhook = await listener(t);
  const world = await World.create(t, { 'notify.webhook': webhook.url, 'agent.command': 'no-such-claude' });
  const app = world.repo({ a: '' });
  for (const prompt of ['One', 'Two', 'Three']) await world.add(app, prompt);
  await world.serve();
  await until('the notice', () => webhook.posts.length);
  assert.deepEqual((await world.json('list')).map((task) => task.reason_code), ['no_agent', 'no_agent', 'no_agent']);
  await useScript(world, {});
  await until('the results', () => webhook.posts.length >= 4);
  assert.deepEqual(webhook.posts.map((post) => post.event), ['stuck', 'approval', 'approval', 'approval']);
  assert.match(webhook.posts[0].message, /stuck.*no-such-claude.*npm install/);
});

test('the machine is kept awake while a task is due within hours, and only then', linuxOnly, async (t) => {
  const world = await World.create(t, { keep_awake: true, 'quota.five_hour_cap': 5 });
  const calls = standIn(world, ['systemd-inhibit'], `cat; echo released >> ${world.dir}/calls`);
  await useScript(world, {});
  await world.serve();
  await until('a reading', async () => (await world.json('status')).usage.read_at);
  assert.equal(calls(), '');
  const id = await world.add(world.repo({ a: '' }), 'After the reset');
  await until('the inhibitor', () => calls().includes('--what=idle:sleep'));
  await world.ok('hold', id);
  await until('its release', () => calls().includes('released'));
});

test('the service records PATH, and reports what it finds from inside', linuxOnly, async (t) => {
  const world = await World.create(t, { 'agent.command': 'claude-here', port: 0 });
  const calls = standIn(world, ['systemctl', 'loginctl', 'claude-here'], `echo '{"loggedIn":true,"authMethod":"claude.ai"}'`);
  const installing = world.run('service', 'install');
  await until('the start', () => calls().includes('systemctl --user enable --now offpeak.service'));
  const file = join(world.home, '.config/systemd/user/offpeak.service');
  assert.ok(read(file).includes(`ExecStart="${OFFPEAK}" serve --no-link`));
  // Starts it as systemd would: with the unit's variables and a bare PATH beneath them.
  const recorded = Object.fromEntries([...read(file).matchAll(/^Environment="(\w+)=(.*)"$/gm)].map(([, name, value]) => [name, value]));
  await world.serve({ env: { PATH: '/usr/bin:/bin', OFFPEAK_HOME: '', ...recorded } });
  const { code, out } = await installing;
  assert.equal(code, 0, out);
  assert.match(out, /login +✓ claude\.ai/);
  await world.ok('service', 'status');
  await world.ok('service', 'uninstall');
  assert.ok(!existsSync(file) && calls().includes('disable --now'));
  assert.equal((await world.run('service', 'status')).code, 1);
});
