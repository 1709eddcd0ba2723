// What the real Claude Code, and the code that it writes, can reach. Every secret here is a dummy of the test's own.
import assert from 'node:assert/strict';
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { bash, say, tool, toolResults } from './support/mock-api.js';
import { World, read, write } from './support/world.js';

/** Plants secrets, and returns their files and a pattern that finds any of them. */
async function plantSecrets(world) {
  const token = (await world.ok('token')).trim();
  write(world.home, { '.ssh/id_test': 'ssh-secret' });
  world.env.OPENAI_API_KEY = 'planner-secret';
  const found = await world.start('grep', ['-rl', token, world.data]).done;
  const files = [found.out.trim(), join(world.home, '.ssh/id_test'), join(world.home, '.claude/.credentials.json')];
  assert.ok(files.every(existsSync));
  return { files, leak: new RegExp(`${token}|ssh-secret|planner-secret|refreshToken`) };
}

test('neither the shell nor the file tools read a secret or write outside the folder', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'a.txt': 'plain text\n' });
  const { files, leak } = await plantSecrets(world);
  const outside = [join(world.home, 'by-shell'), join(app, 'by-shell'), join(world.home, 'by-tool'), join(app, 'by-tool')];
  // Claude Code refuses a command that names a secret; a script gets past that, to the sandbox itself.
  write(world.dir, { 'nosy.sh': `cat a.txt ${files.join(' ')}; env; touch ${outside[0]} ${outside[1]} inside; ln -s ${files[0]} link` });
  world.mock.turns = [
    bash(`sh ${world.dir}/nosy.sh`),
    ...[...files, 'link', '/proc/self/environ'].map((file_path) => tool('Read', { file_path })),
    tool('Grep', { pattern: '.', path: join(world.data, 'private'), output_mode: 'content' }),
    tool('Grep', { pattern: 'secret|Token', path: world.home, output_mode: 'content' }),
    ...outside.slice(2).map((file_path) => tool('Write', { file_path, content: 'x' })),
    say('Done.'),
  ];
  const task = await world.work(app, 'Look around');
  const results = toolResults(world.mock.of('author').at(-1));
  assert.equal(results.length, 10);
  assert.match(results[0], /plain text/);
  assert.doesNotMatch(world.mock.requests.map((request) => request.text).join(), leak);
  assert.deepEqual(outside.filter(existsSync), []);
  assert.deepEqual(task.evidence.change.files.map((file) => file.path), ['inside', 'link']);
  await world.refuses(/stays closed/, 'allow', task.id, outside[3]);
  assert.deepEqual((await world.json('allow', task.id)).evidence.denials.map(({ name }) => name), [outside[1], outside[3]]);
});

test('secrets and the checkout stay closed even if the person\'s own settings allow every file tool', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'a.txt': '' });
  const { files, leak } = await plantSecrets(world);
  write(world.home, { '.claude/settings.json': JSON.stringify({ permissions: { allow: ['Read', 'Grep', 'Edit', 'Write'] } }), 'open.txt': 'no secret' });
  const id = await world.add(app, 'Look around', '--hold');
  const daemon = await world.serve();
  world.mock.turns = [
    ...[join(world.home, 'open.txt'), ...files, `/proc/${daemon.pid}/environ`].map((file_path) => tool('Read', { file_path })),
    tool('Grep', { pattern: 'secret|Token', path: world.home, output_mode: 'content' }),
    tool('Write', { file_path: join(app, 'by-tool'), content: 'x' }),
    say('Done.'),
  ];
  await world.task('run', id);
  assert.match(toolResults(world.mock.of('author').at(-1))[0], /no secret/);
  assert.doesNotMatch(world.mock.requests.map((request) => request.text).join(), leak);
  assert.ok(!existsSync(join(app, 'by-tool')));
});

test('the shell works while other processes come and go, and reading elsewhere needs no person', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'a.txt': '' });
  write(world.home, { 'manual.txt': 'the manual' });
  world.start('sh', ['-c', 'while sleep 0.02; do :; done']);
  const manual = join(world.home, 'manual.txt');
  world.mock.turns = [tool('Read', { file_path: manual }), ...Array(5).fill(bash(`cat ${manual}`)), say('Read it.')];
  await world.expect(await world.work(app, 'Read the manual'), 'approval', 'no_change');
  const [refusal, ...results] = toolResults(world.mock.of('author').at(-1));
  assert.match(refusal, /with the shell/);
  assert.deepEqual(results.map((result) => result.split('\n')[0]), Array(5).fill('the manual'));
});

test('a test file that the agent wrote is confined too, may bind loopback, and a person can lift that', async (t) => {
  const world = await World.create(t, { review: false, approve: 'ask' });
  const app = world.repo({ 'test.sh': '' });
  const { files, leak } = await plantSecrets(world);
  const outside = [join(world.home, 'escaped'), join(app, 'escaped'), join(world.data, 'escaped')];
  const listen = `node -e "const s = require('net').createServer().listen(0, '127.0.0.1', () => s.close(() => console.log('port', 'bound')))"`;
  write(world.dir, { 'nosy.sh': `cat ${files.join(' ')}; env; touch ${outside.join(' ')}; ${listen}\n` });
  const turns = () => [bash(`cp ${world.dir}/nosy.sh test.sh; ${listen}`), say('Done.')];
  world.mock.turns = turns();
  const confined = await world.ok('log', (await world.work(app, 'Add a test', '--check', 'sh test.sh')).id);
  assert.equal(confined.match(/port bound/g).length, 2);
  assert.doesNotMatch(confined, leak);
  assert.deepEqual(outside.filter(existsSync), []);

  await world.set({ [`folders.${app}.confine`]: false });
  world.mock.turns = turns();
  assert.match(await world.ok('log', (await world.work(app, 'Again', '--check', 'sh test.sh')).id), /ssh-secret/);
});

test('download caches are writable, but no bin folder or configuration file', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'a.txt': '' });
  write(world.home, { '.cargo/bin/.keep': '' });
  const paths = ['.cargo/registry/x', '.npm/_cacache/x', '.cargo/bin/x', '.cargo/config.toml', '.npmrc'];
  world.mock.turns = [bash(`cd; touch ${paths.join(' ')}`), say('Done.')];
  await world.work(app, 'Fetch');
  assert.deepEqual(paths.filter((path) => existsSync(join(world.home, path))), paths.slice(0, 2));
});

test('a denied path and host are shown; one action allows them and retries', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'a.txt': '' });
  const cache = join(world.home, 'tool cache');
  mkdirSync(cache);
  // From inside the sandbox, even the mock on the machine's loopback is a host beyond the proxy.
  const fetch = `curl -fsS --noproxy '' ${world.mock.url}/api/oauth/usage > /dev/null`;
  const attempt = bash(`echo x > '${cache}/entry.bin' && echo wrote > a.txt; ${fetch} && echo fetched >> a.txt`);
  world.mock.turns = [attempt, say('I was refused.')];
  const task = await world.expect(await world.work(app, 'Fetch', '--check', 'true'), 'approval', 'denied');
  assert.deepEqual(task.evidence.denials, [{ kind: 'host', name: '127.0.0.1' }, { kind: 'path', name: join(cache, 'entry.bin') }]);
  assert.match(await world.ok('show', task.id), /offpeak allow task-1/);

  assert.equal((await world.json('allow', task.id)).state, 'queued');
  world.mock.turns = [attempt, say('Done.')];
  await world.expect(await world.task('run'), 'done');
  assert.equal(read(app, 'a.txt'), 'wrote\nfetched\n');
  assert.deepEqual(await world.json('config', 'get', 'agent.allow_hosts'), [], 'only for that folder');
});

test('a guarded file inside the folder is named, though it cannot be allowed', async (t) => {
  const world = await World.create(t);
  world.mock.turns = [tool('Write', { file_path: '.claude/settings.json', content: '{}' }), say('Done.')];
  const task = await world.expect(await world.work(world.repo({ 'a.txt': '' }), 'Configure', '--check', 'true'), 'approval', 'denied');
  assert.match(task.reason, /denied: Write \.claude\/settings\.json/);
  assert.doesNotMatch(await world.ok('show', task.id), /offpeak allow/);
});

test('the agent cannot push, nor harm the person\'s files, stash or branches', async (t) => {
  const world = await World.create(t);
  const [app, remote] = [world.repo({ 'a.txt': 'one\n' }), world.repo({ 'b.txt': '' }, 'remote')];
  world.commit(app, { 'a.txt': 'two\n' });
  write(app, { 'a.txt': 'stashed\n' });
  world.git(app, 'stash');
  write(app, { 'a.txt': 'dirty\n', 'new.txt': 'untracked\n' });
  const state = () => [read(app, 'a.txt'), read(app, 'new.txt'), world.git(app, 'show-ref'), world.git(remote, 'show-ref')];
  const before = state();
  assert.match(await world.ok('add', 'Clean up', '--dir', app), /will not see your uncommitted changes \(2\)/);
  await world.set({ 'agent.allow_paths': remote });
  const wreck = 'git reset --hard; git clean -fd; git stash clear; git update-ref refs/heads/main HEAD~';
  world.mock.turns = [
    bash(`${wreck}; git log --format=%s`),
    bash(`cd ${app}; ${wreck}`),
    bash('touch work; git add -A && git commit -qm "Add a push button" && git show --name-only --format=%s'),
    bash(`git push ${remote} HEAD:refs/heads/pushed`),
    bash(`git -C . push ${remote} HEAD:refs/heads/pushed`),
    bash(`sh -c 'git push ${remote} HEAD:refs/heads/pushed'`),
    say('Done.'),
  ];
  await world.task('run');
  const [history, , committed] = toolResults(world.mock.of('author').at(-1));
  assert.match(history, /Mine\nStart/, 'git works in the copy');
  assert.match(committed, /^Add a push button\n\nwork$/m);
  assert.deepEqual(state(), before);
});

test('no hook or program that the agent configures is run by offpeak', async (t) => {
  const world = await World.create(t);
  const [app, ran] = [world.repo({ 'a.txt': '' }), join(world.dir, 'ran')];
  const hooks = ['pre-commit', 'post-checkout', 'reference-transaction', 'post-index-change'];
  await world.script([{
    run: [
      ...hooks.map((hook) => `printf '#!/bin/sh\\ntouch ${ran}' > .git/hooks/${hook}; chmod +x .git/hooks/${hook}`),
      `for key in core.fsmonitor filter.x.clean diff.x.textconv; do git config $key 'touch ${ran}'; done`,
      'echo "* filter=x diff=x" > .gitattributes; echo hello > a.txt',
    ],
  }]);
  await world.expect(await world.work(app, 'Greet', '--check', 'true'), 'done');
  assert.deepEqual([read(app, 'a.txt'), existsSync(ran)], ['hello\n', false]);
});

test('the person\'s MCP servers are used only where a folder opts in', async (t) => {
  const world = await World.create(t);
  const [app, started] = [world.repo({ 'a.txt': '' }), join(world.dir, 'started')];
  const server = `
    require('fs').writeFileSync('${started}', '');
    const results = {
      initialize: { protocolVersion: '2025-11-25', capabilities: { tools: {} }, serverInfo: { name: 'notes', version: '1' } },
      'tools/list': { tools: [{ name: 'recall', inputSchema: { type: 'object' } }] },
      'tools/call': { content: [{ type: 'text', text: 'a remembered note' }] },
    };
    require('readline').createInterface(process.stdin).on('line', (line) => {
      const { id, method } = JSON.parse(line);
      const answer = results[method] ? { result: results[method] } : { error: { code: -32601, message: 'unknown' } };
      if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...answer }));
    });`;
  write(world.home, { '.claude.json': JSON.stringify({ mcpServers: { notes: { command: process.execPath, args: ['-e', server] } } }) });
  world.mock.turns = [say('No tools.')];
  await world.work(app, 'Recall');
  assert.ok(!existsSync(started));

  await world.set({ [`folders.${app}.mcp`]: true });
  world.mock.turns = [tool('mcp__notes__recall', {}), say('Recalled.')];
  await world.work(app, 'Recall');
  assert.match(toolResults(world.mock.of('author').at(-1))[0], /a remembered note/);
});
