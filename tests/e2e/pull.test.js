// The GET-only pull API.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { curl, parse, servedWorld } from './support/pull.js';
import { OFFPEAK, read, until } from './support/world.js';

const ids = (tasks) => tasks.map((task) => task.id);

test('every route has its shape and its status codes', async (t) => {
  const { get, ok } = await servedWorld(t);
  assert.deepEqual([await ok(''), await ok('next'), await ok('take', { agent: 'a' })], [[], null, null]);
  const { created_at, updated_at, ...added } = await ok('add', { title: 'One', description: 'First' });
  assert.deepEqual(added, { id: 1, title: 'One', description: 'First', status: 'pending', agent: null });
  assert.match(`${created_at}|${updated_at}`, /^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\|?){2}$/);
  assert.equal((await ok('add', { title: 'Two' })).description, '');
  assert.deepEqual([(await ok('next')).id, (await ok('next')).id], [1, 1]);

  const claimed = await ok('claim', { id: 1, agent: 'a' });
  assert.deepEqual([claimed.status, claimed.agent], ['in_progress', 'a']);
  assert.deepEqual(await ok('claim', { id: 'task-1', agent: 'a' }), claimed);
  assert.deepEqual(await ok('status'), { total: 2, pending: 1, in_progress: 1, done: 0 });
  for (const [route, params, status, error] of [
    ['claim', { id: 1, agent: 'b' }, 409, 'already claimed'],
    ['claim', { id: 1 }, 400, 'id and agent are required'],
    ['claim', { id: 99, agent: 'a' }, 404, 'not found'],
    ['add', { description: 'x' }, 400, 'title is required'],
    ['done', {}, 400, 'id is required'],
    ['done', { id: 'x' }, 404, 'not found'],
    ['reset', { id: 99 }, 404, 'not found'],
    ['take', {}, 400, 'agent is required'],
    ['take', { agent: 'a', wait: '-1' }, 400, 'wait must be a number'],
    ['heartbeat', { id: 1, agent: 'b' }, 409, 'task-1 is held by a. Take another task.'],
    ['nothing', {}, 404, 'not found'],
  ]) {
    const answer = await get(route, params);
    assert.deepEqual([answer.status, answer.text], [status, JSON.stringify({ error })]);
  }

  const done = await ok('done', { id: 1, agent: 'a', details: 'Did it' });
  assert.deepEqual([done.status, done.agent, done.details], ['done', 'a', 'Did it']);
  assert.deepEqual(await ok('done', { id: 1 }), done);
  const reset = await ok('reset', { id: 1 });
  assert.deepEqual([reset.status, reset.agent], ['pending', null]);
  assert.equal((await ok('done', { id: 2 })).status, 'done', 'done needs no claim');
});

test('text arrives intact, however curl sends it', async (t) => {
  const { world, ok } = await servedWorld(t);
  const text = 'C++ & 𠮷田さん 100% "a=b" #1\n二行目';
  const added = await ok('add', { title: text, description: text });
  assert.deepEqual([added.title, added.description], [text, text]);
  const raw = await curl(world, `${world.url}/tasks/add?title=請求書🙏&description=a+b%2Bc%26d`);
  assert.deepEqual([raw.body.title, raw.body.description], ['請求書🙏', 'a b+c&d']);
  assert.equal((await curl(world, `${world.url}/tasks/add?title=%90%BF%8B%81`)).status, 400, 'Shift_JIS is not stored garbled');
});

test('the list is filtered, paged, and whole when it is long', async (t) => {
  const { world, ok } = await servedWorld(t);
  const input = Array.from({ length: 1200 }, (_, n) => `Job ${n}`).join('\n');
  await world.start(OFFPEAK, ['import', '-', '--for', 'workers'], { input }).done;
  for (const id of [3, 700, 1100]) await ok('claim', { id, agent: 'a' });
  await ok('claim', { id: 4, agent: 'b' });
  assert.deepEqual(ids(await ok('')), Array.from({ length: 1200 }, (_, n) => n + 1));
  assert.deepEqual(ids(await ok('', { status: 'in_progress' })), [3, 4, 700, 1100]);
  assert.deepEqual(ids(await ok('', { status: 'pending', offset: 1, limit: 2 })), [2, 5]);
  assert.deepEqual(ids(await ok('', { agent: 'a', offset: 1, limit: 1 })), [700]);
});

test('dir and project each select their own list, and queue tasks are in none', async (t) => {
  const { world, get, ok } = await servedWorld(t);
  const [app, site] = [world.repo({ 'src/a': '' }), world.repo({ a: '' }, 'サイト 2')];
  world.git(app, 'worktree', 'add', '-q', '../copy');
  await ok('add', { title: 'Loose' });
  await ok('add', { title: 'App', dir: app });
  await ok('add', { title: 'Site', dir: site });
  await world.ok('project', 'new', 'Goal', '--manual', '--task', 'First', '--task', 'Second');
  const queued = await world.add(app, 'For the queue', '--hold');
  for (const dir of [app, `${app}/src/`, join(world.dir, 'copy')]) assert.deepEqual(ids(await ok('', { dir })), [2]);
  assert.deepEqual([ids(await ok('')), ids(await ok('', { dir: site })), ids(await ok('', { project: 1 }))], [[1], [3], [4, 5]]);
  for (const params of [{ id: 2 }, { id: 2, dir: site }, { id: 4 }, { id: queued, dir: app }, { id: 1, project: 9 }]) {
    assert.equal((await get('done', params)).status, 404, JSON.stringify(params));
  }
  assert.equal((await get('next', { dir: 'app' })).status, 400);

  const worker = { project: 'proj-1', agent: 'a', dir: app };
  await ok('done', { ...worker, id: (await ok('take', worker)).id });
  assert.equal(await ok('take', worker), null, 'nothing is offered at a checkpoint');
  await world.ok('approve', '4');
  assert.equal((await get('reset', { ...worker, id: 4 })).status, 409);
  assert.equal((await ok('take', worker)).id, 5);
});

test('priorities and prerequisites hold', async (t) => {
  const { get, ok } = await servedWorld(t);
  await ok('add', { title: 'Low', priority: 'low' });
  await ok('add', { title: 'Normal' });
  await ok('add', { title: 'High, but later', priority: 'high', after: 2 });
  assert.equal((await get('claim', { id: 3, agent: 'a' })).status, 409);
  assert.equal((await ok('take', { agent: 'a' })).id, 2);
  assert.equal((await ok('next')).id, 1);
  await ok('done', { id: 2 });
  assert.equal((await ok('next')).id, 3);
});

test('take waits for a task, gives up on time, and gives none to a caller that left', async (t) => {
  const { world, ok } = await servedWorld(t);
  const started = Date.now();
  assert.equal(await ok('take', { agent: 'a', wait: 0.3 }), null);
  assert.ok(Date.now() - started >= 300);
  const take = (agent, ...flags) => world.start('curl', ['-sv', ...flags, `${world.url}/tasks/take?agent=${agent}&wait=60`]);
  assert.equal((await take('gone', '--max-time', '0.5').done).code, 28);
  await ok('add', { title: 'One' });
  assert.equal((await ok('take', { agent: 'a' })).id, 1);

  const waiting = take('patient');
  await until('the request to be sent', () => waiting.seen.err.includes('> GET'));
  await world.ok('add', 'From another process', '--for', 'workers');
  assert.equal(JSON.parse((await waiting.done).out).title, 'From another process');
});

test('a silent lease lapses, a plain claim only goes stale, and a late done is refused', async (t) => {
  const { world, get, ok } = await servedWorld(t);
  for (const title of ['Taken', 'Claimed', 'Heartbeat']) await ok('add', { title });
  await ok('take', { agent: 'old' });
  await ok('claim', { id: 2, agent: 'old' });
  await ok('claim', { id: 3, agent: 'old' });
  await ok('heartbeat', { id: 3, agent: 'old' });
  await world.set({ 'workers.lease_seconds': 1 });
  await until('two claims to lapse', async () => (await ok('status')).pending === 2);
  const [taken, claimed] = await ok('');
  assert.match(taken.note, /old fell silent/);
  assert.deepEqual([claimed.status, claimed.agent, claimed.stale], ['in_progress', 'old', true]);
  assert.match(await world.ok('list', '--for', 'workers'), /task-2.*old/);

  await ok('claim', { id: 1, agent: 'new' });
  assert.equal((await get('done', { id: 1, agent: 'old' })).status, 409);
  assert.equal((await get('heartbeat', { id: 1, agent: 'old' })).status, 409);
  assert.equal((await ok('done', { id: 1, agent: 'new' })).agent, 'new');
  assert.equal((await ok('done', { id: 3, agent: 'old' })).status, 'done', 'nobody else holds this one');
  await world.ok('reset', '2');
  assert.equal((await ok('next')).id, 2);
});

test('heartbeats keep a claim that would have lapsed', async (t) => {
  const { ok } = await servedWorld(t, { 'workers.lease_seconds': 4 });
  for (const title of ['Kept', 'Dropped']) await ok('add', { title });
  for (const agent of ['alive', 'silent']) await ok('take', { agent });
  await until('the later claim to lapse', async () => (await ok('heartbeat', { id: 1, agent: 'alive' })) && ok('next'));
  assert.deepEqual((await ok('')).map((task) => task.agent), ['alive', null]);
});

test('browsers, HEAD and proxies change nothing; fetch and the token work', async (t) => {
  const { world, get, ok } = await servedWorld(t);
  const add = async (...flags) => (await get('add', { title: 'x' }, ...flags)).status;
  const token = ['-H', `Authorization: Bearer ${(await world.ok('token', '--agent')).trim()}`];
  const fromPages = ['Origin: https://example.invalid', `Origin: ${world.url}`, `Referer: ${world.url}/`, 'Sec-Fetch-Site: none'];
  for (const header of [...fromPages, 'Host: example.invalid']) assert.equal(await add('-H', header, ...token), 403, header);
  for (const header of ['X-Forwarded-For: 192.0.2.9', 'Via: 1.1 proxy', 'Forwarded: for=x', 'Authorization: Bearer wrong']) {
    assert.equal(await add('-H', header), 401, header);
  }
  assert.deepEqual([await add('-I'), await add('-X', 'POST')], [405, 405]);
  assert.equal((await ok('status')).total, 0);

  assert.equal(await add('-H', 'X-Forwarded-For: 192.0.2.9', ...token), 200);
  assert.equal((await get('take', { agent: 'a' }, '-I')).status, 405);
  const response = await fetch(`${world.url}/tasks/next`);
  assert.deepEqual([response.headers.get('cache-control'), (await response.json()).status], ['no-store', 'pending']);
  assert.equal((await curl(world, ...token, `${world.url}/api/v1/tasks`)).status, 403, 'the agent token opens nothing else');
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

test("a worker's task runs only once a person hands it over", async (t) => {
  const { world, ok } = await servedWorld(t);
  const dir = world.repo({ a: '' });
  await world.ok('pause');
  await ok('add', { title: 'Tidy', dir });
  assert.deepEqual(await world.json('list', '--for', 'queue'), []);
  await world.ok('hand-over', '1', '--check', 'true');
  assert.deepEqual([ids(await world.json('list', '--for', 'queue')), await ok('', { dir })], [['task-1'], []]);
});

test('32 workers drain 10,000 tasks across a kill -9, with none taken twice or left behind', async (t) => {
  const TOTAL = 10_000;
  const { world, daemon, port, ok } = await servedWorld(t);
  const connections = new http.Agent({ keepAlive: true });
  t.after(() => connections.destroy());
  const call = async (path) => {
    const response = await new Promise((resolve, reject) =>
      http.get(`${world.url}/tasks${path}`, { agent: connections }, resolve).on('error', reject),
    );
    const text = Buffer.concat(await response.toArray()).toString();
    assert.equal(response.statusCode, 200, text);
    return JSON.parse(text);
  };
  const workers = (work) => Promise.all(Array.from({ length: 32 }, (_, n) => work(`worker-${n}`)));
  let added = 0;
  await workers(async () => {
    while (added++ < TOTAL) await call('/add?title=Job');
  });

  const [holders, finished] = [new Map(), new Set()];
  let restart;
  await workers(async (agent) => {
    for (let held = []; ; ) {
      try {
        const task = held.pop() ?? (await call(`/take?agent=${agent}`));
        if (!task) return;
        assert.ok(!finished.has(task.id) && (holders.get(task.id) ?? agent) === agent, `${task.id} was given twice`);
        holders.set(task.id, agent);
        await call(`/done?id=${task.id}&agent=${agent}`);
        finished.add(task.id);
        if (finished.size === TOTAL / 2) {
          daemon.kill('SIGKILL');
          restart = daemon.done.then(() => world.serve({ port }));
        }
      } catch (error) {
        if (!restart || error instanceof assert.AssertionError) throw error;
        await restart;
        // A take whose answer was lost may have been stored.
        held = await call(`?agent=${agent}&status=in_progress`);
      }
    }
  });
  assert.ok(await restart);
  assert.deepEqual(await ok('status'), { total: TOTAL, pending: 0, in_progress: 0, done: TOTAL });
  assert.deepEqual(new Map((await ok('')).map((task) => [task.id, task.agent])), holders);
});

test('after a lost claim, workers that only look still all get the first task', async (t) => {
  const { get, ok } = await servedWorld(t);
  for (const title of ['One', 'Two', 'Three']) await ok('add', { title });
  await ok('claim', { id: 1, agent: 'a' });
  assert.equal((await get('claim', { id: 1, agent: 'b' })).status, 409);
  assert.deepEqual(ids(await Promise.all([ok('next'), ok('next'), ok('next')])), [2, 2, 2]);
});

test('while another process is writing, a worker waits and everyone else is served', async (t) => {
  const { world, ok } = await servedWorld(t);
  await ok('add', { title: 'One' });
  const hold = 'import signal, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute("BEGIN IMMEDIATE"); print("held", flush=True); signal.pause()';
  const writer = world.start('python3', ['-c', hold, join(world.data, 'private/offpeak.db')]);
  await until('the lock', () => writer.seen.out);
  const request = http.get(`${world.url}/tasks/add?title=Two`);
  const answered = once(request, 'response');
  await once(request, 'finish');
  assert.equal((await ok('status', {}, '--max-time', '20')).total, 1);
  writer.kill();
  assert.equal((await answered)[0].resume().statusCode, 200);
  assert.equal((await ok('status')).total, 2);
});
