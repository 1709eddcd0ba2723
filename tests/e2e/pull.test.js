// The pull API, called by the real curl and fetch, and by another user.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { curl, parse, servedWorld } from './support/pull.js';
import { read } from './support/world.js';

test('text arrives intact, however curl sends it', async (t) => {
  const { world, ok } = await servedWorld(t);
  const text = 'C++ & 𠮷田さん 100% "a=b" #1\n二行目';
  const added = await ok('add', { title: text, description: text });
  assert.deepEqual([added.title, added.description], [text, text]);
  const raw = await curl(world, `${world.url}/tasks/add?title=請求書🙏&description=a+b%2Bc%26d`);
  assert.deepEqual([raw.body.title, raw.body.description], ['請求書🙏', 'a b+c&d']);
  assert.equal((await curl(world, `${world.url}/tasks/add?title=%90%BF%8B%81`)).status, 400, 'Shift_JIS is not stored garbled');
});

test("Node's fetch is not taken for a browser", async (t) => {
  const { world, ok } = await servedWorld(t);
  await ok('add', { title: 'x' });
  assert.equal((await (await fetch(`${world.url}/tasks/next`)).json()).status, 'pending');
});

for (const address of ['127.0.0.1', '[::1]']) {
  test(`on ${address}, this user needs no token and another user does`, async (t) => {
    const { world, port } = await servedWorld(t);
    const url = `http://${address}:${port}/tasks/status`;
    assert.equal((await curl(world, url)).status, 200);
    await t.test('another user', { skip: process.getuid() !== 0 && 'only root can be another user' }, () => {
      const options = { uid: 65534, gid: 65534, cwd: '/', env: { PATH: process.env.PATH }, encoding: 'utf8' };
      const status = (...flags) => parse(execFileSync('curl', ['-s', '-w', '\n%{http_code}', ...flags, url], options)).status;
      assert.deepEqual([status(), status('-H', read(world.data, 'private/agent-header').trim())], [401, 200]);
    });
  });
}
