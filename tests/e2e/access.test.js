// What a browser may do, from another origin and from a phone.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import { test } from 'node:test';
import { openPage, useScript } from './support/browser.js';
import { World } from './support/world.js';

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
