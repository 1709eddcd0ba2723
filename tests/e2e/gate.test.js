// When tasks may spend quota, and whose money they may never spend, through the real Claude Code.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { bash, now, say, stall } from './support/mock-api.js';
import { World, read, until, write } from './support/world.js';

/** A world with one queued task, which is met by `EDIT`. Pacing depends on the day, so it is off. */
async function queued(t, files = {}, settings = {}) {
  const world = await World.create(t, { 'quota.pacing': false, ...settings });
  const app = world.repo({ 'a.txt': '', ...files });
  return { world, mock: world.mock, app, id: await world.add(app, 'Greet', '--check', 'grep hello a.txt') };
}
const EDIT = bash('echo hello > a.txt');
const waitsFor = (code) => (task) => task.state === 'queued' && task.reason_code === code;

// Usage is read at most once a minute, and silence is counted in minutes, so these move offpeak's clock.
describe('over a minute', { concurrency: true }, () => {
  test('held over the cap, then started under it', async (t) => {
    const { world, mock, id } = await queued(t);
    mock.usage.five_hour = 60;
    const reset = (mock.resets.five_hour = now() + 30);
    mock.turns = [EDIT, say('Done.')];
    await world.serve();
    const held = await world.reaches(id, waitsFor('five_hour_cap'));
    assert.equal(Date.parse(held.until), reset * 1000);
    assert.match(await world.ok('status'), /60%, cap 50%, resets/);
    assert.deepEqual(mock.requests, []);

    [mock.usage.five_hour, mock.resets.five_hour] = [1, now() + 5 * 3600];
    world.skipAhead(120);
    const done = await world.reaches(id, 'done');
    assert.ok(Date.parse(done.started_at) >= reset * 1000);
    assert.ok(mock.probes <= 3, `${mock.probes} probes`);
  });

  test('the limit is hit in mid-task, and the same conversation goes on after the reset', async (t) => {
    const { world, mock, app, id } = await queued(t);
    const limit = () => {
      mock.resets.five_hour = now() + 20;
      return { status: 429, usage: { five_hour: 100, rejected: 'five_hour' } };
    };
    mock.turns = [bash('echo before-the-limit > half.txt'), limit, EDIT, say('Done.')];
    await world.serve();
    await world.reaches(id, waitsFor('five_hour_cap'));
    assert.match(await world.ok('diff', id), /before-the-limit/);

    [mock.usage, mock.resets.five_hour] = [{ five_hour: 1, seven_day: 20 }, now() + 5 * 3600];
    world.skipAhead(120);
    assert.equal((await world.reaches(id, 'done')).fixes, 0);
    assert.match(mock.of('author')[2].text, /before-the-limit[^]*You were interrupted/);
    assert.equal(read(app, 'half.txt'), 'before-the-limit\n');
  });

  test('an agent that falls silent is flagged, not ended', async (t) => {
    const { world, mock, id } = await queued(t, {}, { 'agent.silence_minutes': 1 });
    let speak;
    mock.turns = [{ ...EDIT, wait: new Promise((resolve) => (speak = resolve)) }, say('Done.')];
    await world.serve();
    await until('the agent to ask the model', () => mock.of('author').length === 1);
    world.skipAhead(120);
    await world.reaches(id, (task) => task.state === 'running' && task.reason_code === 'silent');
    speak();
    await world.reaches(id, 'done');
  });
});

test('a running task passes its cap, pauses at pause_at, and run goes on regardless', async (t) => {
  const { world, mock, id } = await queued(t);
  mock.turns = [{ ...bash('touch past-the-cap'), usage: { five_hour: 70 } }, { ...bash('sleep 600'), usage: { five_hour: 91 } }];
  await world.serve();
  assert.match((await world.reaches(id, waitsFor('five_hour_cap'))).reason, /91%/);
  assert.equal(mock.of('author').length, 2);

  mock.turns = [EDIT, say('Done.')];
  await world.expect(await world.task('run', id), 'done');
  assert.match(mock.of('author')[2].text, /past-the-cap/);
});

test('outside the hours, or paused, nothing starts; pause also stops the running task', async (t) => {
  const hour = (ahead) => `${String((new Date().getUTCHours() + ahead) % 24).padStart(2, '0')}:00`;
  const { world, mock, id } = await queued(t, {}, { hours: `${hour(3)}-${hour(4)}` });
  mock.turns = [EDIT, stall(), say('Done.')];
  await world.serve();
  assert.ok((await world.reaches(id, waitsFor('outside_hours'))).until);
  await world.ok('config', 'unset', 'hours');
  await until('the agent to be at work', () => mock.of('author').length === 2);
  await world.ok('pause');
  await world.reaches(id, waitsFor('paused'));
  await world.ok('resume');
  await world.reaches(id, 'done');
});

test('when the probe gives nothing, one small run reads the usage', async (t) => {
  const { world, mock, id } = await queued(t);
  [mock.usageStatus, mock.usage.seven_day] = [429, 85];
  await world.serve();
  assert.match((await world.reaches(id, waitsFor('weekly_cap'))).reason, /85%/);
  assert.deepEqual(mock.requests.map(({ role, body }) => [role, /haiku/.test(body.model)]), [['ping', true]]);
});

test('with no login the queue is held, says the fix, and goes on once there is one', async (t) => {
  const { world, mock, app, id } = await queued(t);
  const second = await world.add(app, 'Another', '--hold');
  const login = read(world.home, '.claude/.credentials.json');
  rmSync(join(world.home, '.claude/.credentials.json'));
  await world.serve();
  assert.match((await world.reaches(id, waitsFor('no_login'))).reason, /claude auth login/);
  assert.equal((await world.json('release', second)).reason_code, 'no_login');
  await world.ok('hold', second);
  await world.refuses(/claude auth login/, 'doctor');
  await world.expect(await world.task('run', id), 'queued', 'no_login');

  write(world.home, { '.claude/.credentials.json': login });
  mock.turns = [EDIT, say('Done.')];
  await world.ok('resume');
  await world.reaches(id, 'done');
});

test('a service that is down, or a missing agent, holds the queue and fails no task', async (t) => {
  const { world, mock, id } = await queued(t);
  mock.turns = [{ status: 529 }];
  await world.expect(await world.task('run', id), 'queued', 'service_down');
  await world.set({ 'agent.command': join(world.dir, 'no-claude') });
  await world.expect(await world.task('run', id), 'queued', 'no_agent');
  assert.match(await world.ok('status'), /cannot be started/);
});

test('an unknown model is the task\'s own fault', async (t) => {
  const { world, mock, id } = await queued(t);
  await world.ok('edit', id, '--model', 'nope');
  mock.turns = Array(3).fill({ status: 404 });
  await world.expect(await world.task('run', id), 'failed', 'unknown_model');
});

test('an API key in the environment or in the project is never used', async (t) => {
  const key = 'sk-ant-dummy-key';
  const settings = { env: { ANTHROPIC_API_KEY: key, ANTHROPIC_AUTH_TOKEN: key }, apiKeyHelper: `echo ${key}` };
  const { world, mock, id } = await queued(t, { '.claude/settings.json': JSON.stringify(settings) });
  Object.assign(world.env, settings.env);
  mock.turns = [EDIT, say('Done.')];
  await world.expect(await world.task('run', id), 'done');
  const billed = mock.requests.map(({ headers }) => [headers.authorization, headers['x-api-key']]);
  assert.deepEqual(billed, Array(3).fill(['Bearer dummy', undefined]));
});

test('a run that slips into paid overage is stopped, even one that was asked for now', async (t) => {
  const { world, mock, id } = await queued(t);
  mock.turns = [{ ...bash('sleep 600'), usage: { five_hour: 100, rejected: 'five_hour', overage: true } }];
  assert.equal((await world.task('run', id)).state, 'queued');
  assert.match(await world.ok('log', id), /paid/);
  await world.expect(await world.task('run', id), 'queued', 'would_pay');
  assert.equal(mock.requests.length, 1);

  await world.set({ 'quota.allow_paid': true });
  mock.turns = [EDIT, say('Done.')];
  await world.expect(await world.task('run', id), 'done');
});

test('a reviewer that hits the limit gives no verdict, and repeats for free', async (t) => {
  const { world, mock, app, id } = await queued(t);
  const limit = { status: 429, usage: { five_hour: 100, rejected: 'five_hour' } };
  [mock.turns, mock.answers] = [[EDIT, say('Done.')], [limit, limit]];
  for (let round = 0; round < 2; round++) assert.equal((await world.task('run', id)).state, 'queued');
  assert.equal(read(app, 'a.txt'), '');
  mock.usage = { five_hour: 1, seven_day: 20 };
  await world.expect(await world.task('run', id), 'done');
  assert.deepEqual([mock.of('author').length, mock.of('reader').length], [2, 3]);
});
