// Who may do what, on every route.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { test } from 'node:test';
import { openPage, useScript } from './support/browser.js';
import { World, until } from './support/world.js';

/** A request with exactly these headers, which `fetch` would not allow. */
async function send(world, method, path, headers = {}, body = method === 'POST' ? '{}' : undefined) {
  const all = { ...(body && { 'content-type': 'application/json' }), ...headers };
  const [response] = await once(http.request(world.url + path, { method, headers: all, agent: false }).end(body), 'response');
  const text = path.endsWith('/events') ? (response.destroy(), '') : Buffer.concat(await response.toArray()).toString();
  return { status: response.statusCode, headers: response.headers, text };
}

async function served(t, settings) {
  const world = await World.create(t, { 'quota.five_hour_cap': 0, ...settings });
  await useScript(world, {});
  await world.serve();
  const bearer = async (...flags) => ({ authorization: `Bearer ${(await world.json('token', ...flags)).token}` });
  return Object.assign(world, { person: await bearer(), agent: await bearer('--agent') });
}

async function pair(world, link = world.link) {
  const paired = await send(world, 'POST', '/pair', {}, JSON.stringify({ code: new URL(link).hash.slice(1) }));
  return paired.status === 200 && { cookie: paired.headers['set-cookie'][0].split(';')[0], key: JSON.parse(paired.text).key };
}

test('every route refuses a foreign Host or Origin, and all but the open ones a missing token', async (t) => {
  const world = await served(t);
  const document = JSON.parse((await send(world, 'GET', '/api/v1/openapi.json', world.person)).text);
  const api = Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => [method.toUpperCase(), `/api/v1${path.replace('{id}', '1')}`]),
  );
  assert.ok(api.length > 25);
  const get = (paths) => paths.split(' ').map((path) => ['GET', path]);
  const pages = get('/ /history /task/1 /task/1/diff /task/1/diff.txt /task/1/log.txt /projects /projects/1 /patrols /settings /settings/doctor /nowhere');
  const pull = get('/tasks /tasks/next /tasks/status /tasks/add?title=x /tasks/claim?id=1&agent=a /tasks/take?agent=a /tasks/heartbeat?id=1&agent=a /tasks/done?id=1 /tasks/reset?id=1');
  const open = [...get('/healthz /pair /assets/v/app.js'), ['POST', '/pair']];
  const mcp = [['POST', '/mcp'], ['GET', '/mcp']];
  const expect = async (routes, headers, status) => {
    for (const [method, path] of routes) assert.equal((await send(world, method, path, headers)).status, status, `${method} ${path} ${Object.keys(headers)}`);
  };

  const everything = [...api, ...pages, ...pull, ...open, ...mcp];
  for (const foreign of [{ host: 'evil.example' }, { host: '0.0.0.0' }, { origin: 'http://evil.example' }, { origin: 'http://localhost:1' }, { origin: 'null' }, { 'sec-fetch-site': 'cross-site' }]) {
    await expect(everything, { ...world.person, ...foreign }, 403);
  }
  for (const none of [{}, { authorization: 'Bearer wrong' }, { authorization: 'Bearer' }]) await expect([...api, ...pages, ...mcp], none, 401);
  await expect([...api, ...pages], world.agent, 403);
  await expect(pull, { 'x-forwarded-for': '127.0.0.1' }, 401);
  await expect(open.slice(0, 3), {}, 200);

  const { cookie, key } = await pair(world);
  await expect(api.filter(([method]) => method === 'POST'), { cookie }, 401);
  await expect(mcp, { cookie, 'x-offpeak-key': key }, 401);
  assert.equal((await send(world, 'POST', '/api/v1/queue', { ...world.person, 'content-type': 'text/plain' }, '{"paused":true}')).status, 400);
  assert.deepEqual([await world.json('list'), (await world.json('status')).paused], [[], false]);
  assert.equal((await send(world, 'POST', '/api/v1/queue', { cookie, 'x-offpeak-key': key }, '{"paused":true}')).status, 200);
  assert.match((await send(world, 'GET', '/', { cookie })).headers['content-security-policy'], /^default-src 'none'; script-src 'self';/);

  const references = [...JSON.stringify(document).matchAll(/"#\/components\/schemas\/(\w+)"/g)];
  assert.deepEqual(references.filter(([, name]) => !document.components.schemas[name]), []);
});

test('a link pairs once, and replacing the token unpairs every browser', async (t) => {
  const world = await served(t);
  const { cookie } = await pair(world);
  assert.equal(await pair(world), false);
  assert.equal((await send(world, 'GET', '/', { cookie })).status, 200);
  await world.ok('token', '--rotate');
  for (const old of [{ cookie }, world.person]) assert.equal((await send(world, 'GET', '/', old)).status, 401);
});

test('a page on another port cannot reach the queue through a paired browser', async (t) => {
  const world = await served(t);
  const attacker = http.createServer((_, response) => response.setHeader('content-type', 'text/html').end('<body>'));
  await once(attacker.listen(0, '127.0.0.1'), 'listening');
  t.after(() => attacker.close().closeAllConnections());
  const page = await (await openPage(t, world)).context().newPage();
  await page.goto(`http://localhost:${attacker.address().port}`);
  await page.evaluate(async (url) => {
    await new Promise((done) => Object.assign(new Image(), { referrerPolicy: 'no-referrer', onerror: done, src: `${url}/tasks/add?title=img` }));
    const body = JSON.stringify({ prompt: 'post', for: 'workers' });
    await fetch(`${url}/api/v1/tasks`, { method: 'POST', mode: 'no-cors', credentials: 'include', body }).catch(() => {});
  }, world.url);
  assert.equal((await page.goto(`${world.url}/tasks/add?title=link`)).status(), 403);
  assert.deepEqual(await world.json('list'), []);
});

test('a host name is a setting, and a phone pairs by QR code', async (t) => {
  const world = await served(t);
  assert.match((await world.run('open', '--phone')).err, /public_url/);
  await world.set({ public_url: 'https://desk.example.test' });
  assert.match(await world.ok('open', '--phone'), /█[^]*https:\/\/desk\.example\.test\/pair#\w+/);
  const proxied = { host: 'desk.example.test', origin: 'https://desk.example.test' };
  assert.equal((await send(world, 'GET', '/api/v1/status', { ...world.person, ...proxied })).status, 200);
  assert.equal((await send(world, 'GET', '/tasks', { host: proxied.host })).status, 401);
  const page = await openPage(t, world);
  await page.goto(`${world.url}/settings`);
  await page.getByRole('button', { name: 'Pair a phone' }).click();
  await page.locator('#qr svg').waitFor();
});

test('a port in use, a second daemon, a huge request and too many connections are refused by name', async (t) => {
  const world = await served(t);
  const { port } = new URL(world.url);
  assert.match((await world.run('serve', '--no-open')).err, /already running/);
  const other = await World.create(t);
  assert.match((await other.run('serve', '--no-open', '--port', port)).err, new RegExp(`Port ${port} is in use[^]*--port`));
  const add = (prompt) => send(world, 'POST', '/api/v1/tasks', world.person, JSON.stringify({ prompt, for: 'workers' }));
  assert.match((await add('x'.repeat(300_000))).text, /over the limit of 256 KiB/);
  assert.match((await add('x'.repeat(16 * 1024 * 1024))).text, /over the limit of 16 MiB/);

  const idle = [];
  while (idle.length < 1024) await once(idle[idle.push(net.connect(port, '127.0.0.1')) - 1], 'connect');
  await until('the refusal', async () => (await send(world, 'GET', '/healthz')).text.includes('Too many connections'));
  idle.forEach((socket) => socket.destroy());
  await until('room again', async () => (await send(world, 'GET', '/healthz')).status === 200);
});
