// Other people's MCP clients: the official SDK, Claude Code, and the official conformance suite.
import assert from 'node:assert/strict';
import http from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { runClaude, toolResults } from './support/interactive.js';
import { HELLO, Mcp, listen, steps } from './support/mcp.js';
import { say } from './support/mock-api.js';
import { OFFPEAK, ROOT, World, read, write } from './support/world.js';

const projectId = 'proj-1';
const STORY = [
  ['create_project', { initialPrompt: '請求書', tasks: steps('A', 'B') }],
  ['get_next_task', { projectId }],
  ['update_task', { projectId, taskId: 'task-1', status: 'in progress' }],
  ['update_task', { projectId, taskId: 'task-1', status: 'done', completedDetails: 'One' }],
  ['approve_task', { projectId, taskId: 'task-1' }],
  ['mark_task_done', { projectId, taskId: 'task-2', completedDetails: 'Two' }],
  ['finalize_project', { projectId }],
];
const use = ([name, input]) => ({ tool: `mcp__offpeak__${name}`, input });

async function expectFinalized(world, answers) {
  assert.equal(answers.map((text) => JSON.parse(text)).at(-1).message, 'Project is fully completed and approved.');
  const { prompt, finalized, approved } = await world.json('list-tasks', '-p', projectId);
  assert.deepEqual([prompt, finalized, approved], ['請求書', true, 2]);
}

async function overHttp(world) {
  await world.serve();
  return { url: `${world.url}/mcp`, headers: { authorization: `Bearer ${(await world.ok('token', '--agent')).trim()}` } };
}

for (const way of ['stdio', 'HTTP']) {
  test(`the official client runs a project over ${way}`, async (t) => {
    const world = await World.create(t);
    const remote = way === 'HTTP' && (await overHttp(world));
    const client = new Client({ name: 'test', version: '1' });
    t.after(() => client.close());
    await client.connect(
      remote
        ? new StreamableHTTPClientTransport(new URL(remote.url), { requestInit: { headers: remote.headers } })
        : new StdioClientTransport({ command: OFFPEAK, args: ['mcp'], env: world.env }),
    );
    assert.equal((await client.listTools()).tools.length, 18);
    await assert.rejects(client.callTool({ name: 'read_task', arguments: {} }), { code: -32602 });
    await assert.rejects(client.callTool({ name: 'nope', arguments: {} }), { code: -32601 });
    const answers = [];
    for (const [name, args] of STORY) answers.push((await client.callTool({ name, arguments: args })).content[0].text);
    await expectFinalized(world, answers);
  });

  test(`the real Claude Code runs a project over ${way}`, async (t) => {
    const world = await World.create(t);
    const flags = ['--allowedTools', 'mcp__offpeak'];
    if (way === 'stdio') await world.ok('install', 'mcp', '--client', 'claude-code');
    else flags.push('--mcp-config', JSON.stringify({ mcpServers: { offpeak: { type: 'http', ...(await overHttp(world)) } } }));
    world.mock.turns = [...STORY.map(use), say('Finished.')];
    await runClaude(world, world.repo({ a: '' }), 'Run the project', ...flags);
    await expectFinalized(world, toolResults(world.mock.of('author').at(-1)));
  });
}

test('Claude Code in plan mode reads a full page, and cannot write', async (t) => {
  const world = await World.create(t);
  const tasks = steps(...Array.from({ length: 1000 }, (_, n) => `Task ${n}`));
  await (await Mcp.start(t, world)).call('create_project', { initialPrompt: 'Large', tasks });
  await world.ok('install', 'mcp', '--client', 'claude-code');
  world.mock.turns = [use(['list_tasks', {}]), use(['delete_project', { projectId }]), say('Read.')];
  const flags = ['--permission-mode', 'plan', '--settings', '{"useAutoModeDuringPlan":false}', '--allowedTools', 'mcp__offpeak'];
  const result = await runClaude(world, world.repo({ a: '' }), 'Look', ...flags);
  const page = JSON.parse(toolResults(world.mock.of('author').at(-1))[0]);
  assert.equal(page.tasks.length, page.nextOffset);
  assert.deepEqual(result.permission_denials.map((denial) => denial.tool_name), ['mcp__offpeak__delete_project']);
});

test('HTTP needs the token, and refuses web pages', async (t) => {
  const { url, headers } = await overHttp(await World.create(t));
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'initialize', params: HELLO });
  const json = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
  const status = async (more) => (await fetch(url, { method: 'POST', body, headers: { ...json, ...more } })).status;
  assert.deepEqual([await status({}), await status({ ...headers, origin: 'https://example.invalid' }), await status(headers)], [401, 403, 200]);
});

// The suite's other scenarios need sessions, resources, prompts, logging, or tools that exist only in its own sample server.
test('the conformance scenarios for a tools server pass', async (t) => {
  const world = await World.create(t);
  const { url, headers } = await overHttp(world);
  // The suite cannot send a token. Host and Origin go through as they came.
  const proxy = await listen(t, (request, response) => {
    const options = { method: request.method, headers: { ...request.headers, ...headers } };
    const onward = http.request(url, options, (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)));
    request.pipe(onward.on('error', () => response.destroy()));
  });
  const suite = process.env.CONFORMANCE_BIN ?? join(ROOT, 'node_modules/.bin/conformance');
  for (const scenario of ['server-initialize', 'ping', 'tools-list', 'dns-rebinding-protection']) {
    const { code, out, err } = await world.start(suite, ['server', '--url', `${proxy}/mcp`, '--scenario', scenario]).done;
    assert.equal(code, 0, `${scenario}\n${out}${err.slice(-500)}`);
    assert.match(out, /Passed: ([1-9]\d*)\/\1, 0 failed, 0 warnings/, scenario);
  }
});

test("install mcp keeps the rest of each client's settings", async (t) => {
  const world = await World.create(t);
  const desktop = `${process.platform === 'darwin' ? 'Library/Application Support' : '.config'}/Claude/claude_desktop_config.json`;
  for (const [client, file] of [['claude-code', '.claude.json'], ['claude-desktop', desktop], ['cursor', '.cursor/mcp.json']]) {
    const servers = { other: { command: 'other' }, offpeak: { command: 'old', env: { OPENAI_API_KEY: 'mine' } } };
    await world.ok('install', 'mcp', '--client', client);
    assert.deepEqual(Object.keys(JSON.parse(read(world.home, file)).mcpServers), ['offpeak']);
    write(world.home, { [file]: JSON.stringify({ theme: '夜', mcpServers: servers }) });
    await world.ok('install', 'mcp', '--client', client);
    const { theme, mcpServers: { other, offpeak } } = JSON.parse(read(world.home, file));
    assert.deepEqual([theme, other, offpeak.args], ['夜', servers.other, ['mcp']]);
    assert.deepEqual([offpeak.env.OPENAI_API_KEY, offpeak.env.OFFPEAK_HOME], ['mine', world.data]);
    assert.match((await world.start(offpeak.command, ['--version']).done).out, /^offpeak /);

    write(world.home, { [file]: '{ broken' });
    assert.match((await world.run('install', 'mcp', '--client', client)).err, /was left alone/);
    assert.equal(read(world.home, file), '{ broken');
  }
});
