// Bills, models' own windows, and trouble that is no task's fault, through the real Claude Code.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { chmodSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { bash, now, say, tool } from './support/mock-api.js';
import { request } from './support/stand-in.js';
import { CLAUDE, OFFPEAK, World, read, until, write } from './support/world.js';

const EDIT = [bash('echo hello > a.txt; mktemp workXXXXXX'), say('Done.')];
const waitsFor = (code) => (task) => task.state === 'queued' && task.reason_code === code;
const models = (mock) => mock.requests.map(({ body }) => body.model.split('-')[1]);

async function setUp(t, settings = {}, files = {}) {
  const world = await World.create(t, { 'quota.pacing': false, ...settings });
  const app = world.repo({ 'a.txt': '', ...files });
  return { world, app, mock: world.mock, add: (...flags) => world.add(app, 'Greet', '--check', 'true', ...flags) };
}

const claudeSettings = (world, settings) => write(world.home, { '.claude/settings.json': JSON.stringify(settings) });

async function stuckNotices(world) {
  const all = async () => (await request(world, '/api/v1/notices?after=0')).body.notices;
  await until('a notice', async () => (await all()).length);
  return (await all()).map(({ kind }) => kind);
}

function fableWindow(mock, percent) {
  const resets_at = new Date(mock.resets.seven_day * 1000).toISOString();
  mock.usageFields = { limits: [{ kind: 'weekly_scoped', group: 'weekly', percent, resets_at, scope: { model: { display_name: 'Fable' } } }] };
}

test('a model that draws on credits is stopped at its first response and not tried again, while others run', async (t) => {
  const { world, mock, add } = await setUp(t);
  mock.usage.overage = true;
  const billed = { ...bash('sleep 1'), limits: { 'representative-claim': 'overage', 'overage-in-use': 'true' } };
  mock.intercept = ({ body }) => (/opus/.test(body.model) && mock.requests.length < 4 ? billed : undefined);
  const [first, second, alias] = [await add(), await add(), await add('--model', 'opus')];
  await world.expect(await world.task('run', first), 'queued', 'would_pay');
  await world.ok('resume');
  for (const id of [first, second, alias]) await world.expect(await world.task('run', id), 'queued', 'would_pay');
  await world.refuses(/usage credits/, 'plan', 'Anything');

  mock.turns = [...EDIT];
  await world.serve();
  await world.reaches(await add('--model', 'sonnet'), 'done');
  assert.deepEqual(models(mock), ['opus', 'sonnet', 'sonnet', 'sonnet']);
});

test('a model that Claude Code lists as paid is not started', async (t) => {
  const { world, mock, add } = await setUp(t);
  Object.assign(world.env, { ANTHROPIC_CUSTOM_MODEL_OPTION: 'claude-large', ANTHROPIC_CUSTOM_MODEL_OPTION_DESCRIPTION: 'Large · Draws from usage credits' });
  await world.expect(await world.task('run', await add('--model', 'claude-large')), 'queued', 'would_pay');
  assert.deepEqual(mock.requests, []);
});

test('a seat that is billed by usage gets no request at all', async (t) => {
  const { world, mock, add } = await setUp(t);
  mock.usageFields = { five_hour: null, seven_day: null, limits: [], extra_usage: { is_enabled: true } };
  await world.refuses(/every request is billed/, 'plan', 'Anything');
  await world.expect(await world.task('run', await add()), 'queued', 'would_pay');
  await world.refuses(/every request is billed/, 'doctor');
  await world.serve();
  await world.reaches(await add(), waitsFor('would_pay'));
  assert.deepEqual([await stuckNotices(world), mock.requests], [['stuck'], []]);
});

test("a spent window of one model holds only that model's tasks, however they come by it", async (t) => {
  const { world, mock, add } = await setUp(t);
  mock.limits = { '7d_oi-utilization': 1, '7d_oi-reset': now() + 86400 };
  mock.turns = [...EDIT, ...EDIT];
  await world.serve();
  await world.reaches(await add(), 'done');
  const named = await add('--model', 'fable');
  const project = world.repo({ '.claude/settings.json': '{"model":"fable"}' }, 'other');
  const inherited = await world.add(project, 'Greet');
  await world.reaches(await add(), 'done');
  for (const id of [named, inherited]) await world.reaches(id, waitsFor('model_cap'));
  assert.ok(!models(mock).includes('fable'));
});

test("with extra usage on, a task stops at the margin of its model's window", async (t) => {
  const { world, mock, add } = await setUp(t);
  mock.usage.overage = true;
  fableWindow(mock, 50);
  mock.turns = [{ ...bash('sleep 5'), limits: { '7d_oi-utilization': 0.99, '7d_oi-reset': mock.resets.seven_day } }, say('Done.')];
  const id = await add('--model', 'fable');
  assert.equal((await world.task('run', id)).state, 'queued');
  await world.expect(await world.task('run', id), 'queued', 'would_pay');
  claudeSettings(world, { model: 'fable' });
  const byDefault = await world.task('run', await add());
  assert.equal(byDefault.state, 'queued');
  assert.match(await world.ok('log', byDefault.id), /paid extra usage/);
  assert.equal(mock.requests.length, 1);
});

test("the reviewer runs on the person's default model", async (t) => {
  const { world, mock, add } = await setUp(t);
  claudeSettings(world, { model: 'haiku' });
  mock.turns = [...EDIT];
  await world.expect(await world.task('run', await add()), 'done');
  assert.deepEqual(models(mock), ['haiku', 'haiku', 'haiku']);
});

for (const [message, code, tried] of [
  ["We've updated our Consumer Terms and Privacy Policy. You'll need to accept them in claude.ai.", 'service_refuses', 1],
  ['This organization has been disabled.', 'service_refuses', 1],
  ['Something that nobody has seen before.', 'agent_crashed', 2],
]) {
  test(`every request is refused, and no task fails: ${message}`, async (t) => {
    const { world, mock, add } = await setUp(t);
    mock.intercept = () => ({ status: 400, message });
    const ids = [await add(), await add(), await add(), await add()];
    await world.serve();
    for (const id of ids.toReversed()) assert.ok((await world.reaches(id, waitsFor(code))).reason.includes(message));
    assert.equal((await world.json('list')).filter((task) => task.started_at).length, tried);
    assert.deepEqual(await stuckNotices(world), ['stuck']);

    [mock.intercept, mock.turns] = [() => undefined, ids.flatMap(() => EDIT)];
    await world.ok('resume');
    for (const id of ids) await world.reaches(id, 'done');
  });
}

test('a 429 with no usage headers holds its task, and the next one runs', async (t) => {
  const { world, mock, add } = await setUp(t);
  mock.intercept = ({ body }) => (/sonnet/.test(body.model) ? { status: 429, limits: null } : undefined);
  mock.turns = [...EDIT];
  const [throttled, next] = [await add('--model', 'sonnet'), await add()];
  await world.serve();
  await world.reaches(next, 'done');
  await world.reaches(throttled, waitsFor('service_down'));
  assert.equal((await world.json('status')).usage.five_hour.used, 12);
});

test('a request that is too large in every new conversation holds the queue', async (t) => {
  const { world, mock, add } = await setUp(t);
  mock.intercept = () => ({ status: 413, message: 'Too large' });
  const ids = [await add(), await add(), await add()];
  await world.serve();
  for (const id of ids.toReversed()) await world.reaches(id, waitsFor('conversation_lost'));
  assert.equal((await world.json('list')).filter((task) => task.started_at).length, 2);
});

test('a conversation that the service rejects is replaced, and the work is kept', async (t) => {
  const { world, mock, app, add } = await setUp(t);
  const message = 'messages.1: `tool_use` ids were found without `tool_result` blocks immediately after: toolu_1.';
  mock.intercept = ({ role, text }) => (role === 'author' && text.includes('echo first-half') ? { status: 400, message } : undefined);
  mock.turns = [bash('echo first-half > half.txt'), ...EDIT];
  await world.expect(await world.task('run', await add()), 'done');
  assert.deepEqual([read(app, 'half.txt'), read(app, 'a.txt')], ['first-half\n', 'hello\n']);
});

test('a Claude Code that is too old is named before anything is spent', async (t) => {
  const { world, mock, add } = await setUp(t);
  write(world.dir, { claude: `#!/bin/sh\n[ "$1" = --version ] && exec echo '2.1.239 (Claude Code)'\nexec "${CLAUDE}" "$@"\n` });
  chmodSync(join(world.dir, 'claude'), 0o755);
  await world.set({ 'agent.command': join(world.dir, 'claude') });
  await world.refuses(/2\.1\.239 is too old[^]*claude update/, 'doctor');
  await world.expect(await world.task('run', await add()), 'queued', 'agent_too_old');
  assert.deepEqual(mock.requests, []);
});

const canLimitNamespaces = spawnSync('unshare', ['-Ur', 'sh', '-c', 'echo 1 > /proc/sys/user/max_user_namespaces']).status === 0;

test('where a plain sandbox starts and a nested one cannot, the machine is held', { skip: !canLimitNamespaces }, async (t) => {
  const { world, mock, add } = await setUp(t);
  const limited = (...args) => world.start('unshare', ['-Ur', 'sh', '-c', 'echo 1 > /proc/sys/user/max_user_namespaces; exec "$@"', 'sh', ...args]).done;
  assert.equal((await limited('bwrap', '--ro-bind', '/', '/', 'true')).code, 0);
  assert.match((await limited(OFFPEAK, 'doctor')).out, /✗ The sandbox cannot start[^]*AppArmor/);
  const id = await add();
  await limited(OFFPEAK, 'run', id);
  await world.expect(await world.json('show', id), 'queued', 'no_sandbox');
  assert.deepEqual(mock.requests, []);

  // Now only Claude Code is limited, so the first command has to show it.
  write(world.dir, { claude: `#!/bin/sh\nexec unshare -Ur sh -c 'echo 1 > /proc/sys/user/max_user_namespaces; exec "$@"' sh "${CLAUDE}" "$@"\n` });
  chmodSync(join(world.dir, 'claude'), 0o755);
  await world.set({ 'agent.command': join(world.dir, 'claude') });
  mock.turns = [...EDIT];
  await world.expect(await world.task('run', id), 'queued', 'no_sandbox');
});

test('auto mode that is unavailable holds the queue, whether it is turned off or cannot check', async (t) => {
  const { world, mock, add } = await setUp(t, { 'agent.permissions': 'auto' });
  const id = await add();
  claudeSettings(world, { permissions: { disableAutoMode: 'disable' } });
  await world.expect(await world.task('run', id), 'queued', 'no_auto_mode');
  assert.deepEqual(mock.requests, []);

  claudeSettings(world, {});
  mock.turns = [tool('Bash', { command: 'python3 -c 1' }), say('I could not.')];
  const task = await world.expect(await world.task('run', id), 'queued', 'no_auto_mode');
  assert.match(task.reason, /agent\.permissions/);
});

test('doctor judges the login that a run would use', async (t) => {
  const { world } = await setUp(t);
  const login = async () => JSON.parse((await world.run('--json', 'doctor')).out).find(({ name }) => name === 'login');
  claudeSettings(world, { env: { ANTHROPIC_API_KEY: 'sk-ant-dummy' } });
  assert.equal((await login()).ok, true);
  claudeSettings(world, { apiKeyHelper: 'echo sk-ant-dummy' });
  rmSync(join(world.home, '.claude/.credentials.json'));
  assert.match((await login()).detail, /not logged in/);
});
