// Turning a prompt into a project, with each provider.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { Mcp, steps } from './support/mcp.js';
import { structured } from './support/mock-api.js';
import { KEY, PROVIDERS, mockProvider } from './support/providers.js';
import { OFFPEAK, World, until, write } from './support/world.js';

const PLAN = { projectPlan: '二段階', tasks: [{ ...steps('設計')[0], toolRecommendations: 'grep' }, ...steps('Build')] };
const titles = (project) => project.tasks.map((task) => task.title);

for (const [provider, { variable, model }] of Object.entries(PROVIDERS)) {
  test(`${provider} makes a plan, from the command line and over MCP`, async (t) => {
    const world = await World.create(t);
    const mock = await mockProvider(t, world, provider, JSON.stringify(PLAN));
    const env = { [variable]: KEY };
    write(world.dir, { 'a.md': 'First note', 'b.md': '二つ目' });
    const typed = `--json generate-plan -- --prompt Shop --model ${model} --attachment a.md --attachment b.md`;
    const { out, err } = await world.start(OFFPEAK, typed.split(' '), { env }).done;
    assert.equal(err, '');
    const project = JSON.parse(out);
    assert.deepEqual([project.plan, titles(project), project.tasks[0].toolRecommendations], ['二段階', ['設計', 'Build'], 'grep']);
    assert.match(mock.requests[0], /<prompt>Shop<\/prompt>.*First note.*二つ目/);

    mock.faults = [429, 503];
    const created = await (await Mcp.start(t, world, env)).call('generate_project_plan', { prompt: 'Shop', provider });
    assert.equal(created.message, 'Project proj-2 created with 2 tasks.');
  });

  test(`${provider}: each failure is named, and stores nothing`, async (t) => {
    const world = await World.create(t);
    const mock = await mockProvider(t, world, provider, JSON.stringify(PLAN));
    const fails = async (message, key = KEY, ...flags) => {
      const { code, err } = await world.start(OFFPEAK, ['plan', 'Shop', '--provider', provider, ...flags], { env: { [variable]: key } }).done;
      assert.match(err, message);
      assert.equal(code, 1);
    };
    await fails(new RegExp(`Missing API key environment variable required for ${provider}\nSet ${variable}`), '');
    assert.equal(mock.requests.length, 0);
    await fails(new RegExp(`refused the key.*\nCheck ${variable}`), 'wrong');
    await fails(new RegExp(`Invalid model: nope is not available for ${provider}`), KEY, '--model', 'nope');
    mock.faults = [429, 429, 429];
    await fails(/rate limit.*429/);
    mock.faults = [402];
    await fails(/answered 402: Scripted trouble\n/);
    for (mock.text of ['Sure! Here is', '', '{"tasks":[]}', JSON.stringify({ tasks: [...PLAN.tasks, { title: 'Half' }] })]) {
      await fails(/malformed plan/);
    }
    await world.set({ 'plan.timeout_seconds': 1 });
    mock.faults = [new Promise(() => {})];
    await fails(/within 1 s.*timed out/);
    await world.set({ 'plan.timeout_seconds': 60, [`plan.${provider}_url`]: `${world.mock.url}/wrong` });
    await fails(/wrong\/ answered 404/);
    assert.deepEqual(await world.json('list-tasks'), []);
  });
}

test('by default the logged-in Claude Code plans, with no key and no tools', async (t) => {
  const world = await World.create(t);
  world.mock.answers = [structured(PLAN), structured({ tasks: [] }), { status: 429, usage: { rejected: 'five_hour', five_hour: 100 } }];
  const { out, err } = await world.run('plan', 'Build a shop', '--manual');
  assert.match(err, /Planning/);
  assert.match(out, /proj-1 +Build a shop\n.*you approve each task[^]*設計[^]*Build/);
  const tools = world.mock.of('reader')[0].tools.filter((name) => name !== 'DeferredToolPlaceholder');
  assert.deepEqual(tools, ['StructuredOutput']);
  assert.match((await world.run('plan', 'Again')).err, /malformed plan/);
  assert.match((await world.run('plan', 'Again')).err, /usage limit/);
  assert.equal((await world.json('list-tasks')).length, 1);
});

test('an MCP server that Claude Code started can plan with Claude Code', async (t) => {
  const world = await World.create(t);
  world.mock.answers = [structured(PLAN)];
  const mcp = await Mcp.start(t, world, { CLAUDECODE: '1' });
  assert.deepEqual(titles(await mcp.call('generate_project_plan', { prompt: 'Shop' })), ['設計', 'Build']);
});

test('over HTTP a slow plan shows progress, and then arrives', async (t) => {
  const world = await World.create(t);
  const mock = await mockProvider(t, world, 'openai', JSON.stringify(PLAN));
  await world.serve({ env: { OPENAI_API_KEY: KEY } });
  const headers = { authorization: `Bearer ${(await world.ok('token', '--agent')).trim()}` };
  const client = new Client({ name: 'test', version: '1' });
  t.after(() => client.close());
  await client.connect(new StreamableHTTPClientTransport(new URL(`${world.url}/mcp`), { requestInit: { headers } }));
  let onprogress;
  mock.faults = [new Promise((resolve) => (onprogress = () => resolve()))];
  const call = { name: 'generate_project_plan', arguments: { prompt: 'Shop', provider: 'openai' } };
  assert.match((await client.callTool(call, undefined, { onprogress })).content[0].text, /created with 2 tasks/);
});

test('over stdio a slow plan shows progress, and bad input sends nothing', async (t) => {
  const world = await World.create(t);
  const mock = await mockProvider(t, world, 'openai', JSON.stringify(PLAN));
  const mcp = await Mcp.start(t, world, { OPENAI_API_KEY: KEY });
  const refusal = (more) => mcp.refusal('generate_project_plan', { prompt: 'Shop', provider: 'openai', ...more });
  assert.equal(await refusal({ provider: 'nope' }), 'Invalid provider: nope');
  assert.equal(await refusal({ attachments: ['gone.md'] }), 'Failed to read attachment file: gone.md');
  for (const secret of [join(world.data, 'private/machine'), '~/.claude/.credentials.json']) {
    assert.match(await refusal({ attachments: [secret] }), /holds secrets/);
  }
  assert.equal(mock.requests.length, 0);

  mock.faults = [until('progress', () => mcp.notifications.some(({ params }) => params.progressToken === 'p')).then(() => {})];
  const call = { name: 'generate_project_plan', arguments: { prompt: 'Shop', provider: 'openai' }, _meta: { progressToken: 'p' } };
  assert.match((await mcp.request('tools/call', call)).result.content[0].text, /created with 2 tasks/);
});
