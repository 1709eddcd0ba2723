// The workers' skill.
import assert from 'node:assert/strict';
import { appendFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { runClaude, toolResults } from './support/interactive.js';
import { bash, say } from './support/mock-api.js';
import { servedWorld } from './support/pull.js';
import { OFFPEAK, World, read, write } from './support/world.js';

const SKILL = '.claude/skills/agent-task-server/SKILL.md';
const install = (world, cwd, ...flags) => world.start(OFFPEAK, ['install', 'skill', ...flags], { cwd }).done;

test('the skill has the triggers, the routes and the port, and no secret', async (t) => {
  const world = await World.create(t, { port: 4321 });
  const app = world.repo({ 'src/a': '' });
  await install(world, join(app, 'src'));
  const skill = read(app, SKILL);
  const description = skill.match(/^description: .*/m)[0];
  const triggers = 'pull next task,claim task,mark done,task server,次のタスクを取る,タスクを担当する,タスクを完了にする,マルチエージェント作業';
  for (const trigger of triggers.split(',')) assert.ok(description.includes(trigger), trigger);
  for (const route of ['', '/next', '/add', '/claim', '/done', '/reset', '/status', '/take', '/heartbeat']) {
    assert.ok(skill.includes(`| \`/tasks${route}\` |`), route);
  }
  assert.match(skill, /localhost:4321/);
  assert.ok(!skill.includes((await world.ok('token', '--agent')).trim()));
  const header = skill.match(/-H '?@([^' ]+)/)[1];
  assert.equal(statSync(header).mode & 0o077, 0);
  const rotated = (await world.ok('token', '--agent', '--rotate')).trim();
  assert.equal(read(header), `Authorization: Bearer ${rotated}\n`);

  await install(world, app, '--user');
  assert.equal(read(world.home, SKILL), skill);
});

test('an untouched skill is updated, and an edited one only by force', async (t) => {
  const world = await World.create(t);
  await install(world, world.dir);
  await world.set({ port: 4321 });
  await install(world, world.dir);
  assert.match(read(world.dir, SKILL), /localhost:4321/);
  appendFileSync(join(world.dir, SKILL), 'My own rule.\n');
  assert.match((await install(world, world.dir)).err, /has been edited[^]*--force/);
  assert.match(read(world.dir, SKILL), /My own rule/);
  await install(world, world.dir, '--force');
  assert.doesNotMatch(read(world.dir, SKILL), /My own rule/);
});

test('the real Claude Code in plan mode takes and finishes a task with the skill', async (t) => {
  const { world, ok } = await servedWorld(t);
  const app = world.repo({ a: '' });
  const rule = (await install(world, app)).out.match(/"(Bash\(.*\))"/)[1];
  write(world.home, { '.claude/settings.json': JSON.stringify({ permissions: { allow: [rule] }, useAutoModeDuringPlan: false }) });
  await ok('add', { title: '索引を設計する', dir: app });

  // The model knows only the command that the skill showed it.
  const call = (request, route, more = '') => {
    const texts = request.body.messages.flatMap(({ content }) => (Array.isArray(content) ? content.map((block) => block.text) : content));
    const example = texts.join('\n').match(/^curl .*/m)[0];
    return bash(example.replace('/tasks/take', `/tasks/${route}`).replace(/dir=[^"]*/, `dir=${app}`) + more);
  };
  world.mock.turns = [
    bash('touch written'),
    (request) => call(request, 'status'),
    (request) => call(request, 'take'),
    (request) => {
      const { id } = JSON.parse(toolResults(request).at(-1));
      return call(request, 'done', ` --data-urlencode "id=${id}" --data-urlencode "details=設計 A & B"`);
    },
    say('Done.'),
  ];
  const result = await runClaude(world, app, '/agent-task-server', '--permission-mode', 'plan');
  assert.deepEqual(result.permission_denials.map((denial) => denial.tool_input.command), ['touch written']);
  const [task] = await ok('', { dir: app });
  assert.deepEqual([task.status, task.details], ['done', '設計 A & B']);
  assert.match(task.agent, /^worker-\w{6}$/);

  world.mock.turns = [say('Added.')];
  await runClaude(world, app, '/agent-task-server add 請求書を直す');
  assert.match(world.mock.of('author').at(-1).text, /The request: add 請求書を直す/);
});
