// The MCP tools' contract over stdio, and the commands that go with it.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { Mcp, listen, steps } from './support/mcp.js';
import { OFFPEAK, World, read, until, write } from './support/world.js';

const projectId = 'proj-1';
const at = (n, more) => ({ projectId, taskId: `task-${n}`, ...more });
const done = (n) => at(n, { completedDetails: 'Did it' });
const ids = (items) => items.map((item) => item.id ?? item.projectId);

/** A server with one project of three tasks. */
async function withProject(t, options = {}, settings = {}) {
  const world = await World.create(t, settings);
  const mcp = await Mcp.start(t, world);
  const created = await mcp.call('create_project', { initialPrompt: 'Goal', tasks: steps('A', 'B', 'C'), ...options });
  return { world, mcp, created };
}

test('the wire: hello, ping, unknown things, an unparsable line and EOF', async (t) => {
  const { world, mcp } = await withProject(t);
  assert.deepEqual([mcp.hello.protocolVersion, Object.keys(mcp.hello.capabilities)], ['2024-11-05', ['tools']]);
  assert.deepEqual((await mcp.request('ping')).result, {});
  for (const method of ['resources/list', 'prompts/list']) assert.equal((await mcp.request(method)).error?.code, -32601, method);
  assert.deepEqual((await mcp.raw('nope')).error, { code: -32601, message: 'MCP error -32601: Unknown tool: nope' });
  mcp.child.stdin.write(Buffer.from('{not json\n\n[1]\n\xff\xfe\n', 'latin1'));
  const { result } = await mcp.raw('read_task', at(1));
  assert.deepEqual(result, { content: [{ type: 'text', text: JSON.stringify(JSON.parse(result.content[0].text), null, 2) }] });

  const last = mcp.call('create_task', { projectId, ...steps('Last')[0] });
  mcp.child.stdin.end();
  assert.deepEqual([ids((await last).newTasks), await mcp.closed], [['task-4'], [0, null]]);
  assert.deepEqual(await world.run('mcp'), { code: 0, out: '', err: '' });
});

test('the list of tools is short, in order, and plain enough for every client', async (t) => {
  const { result } = await (await Mcp.start(t, await World.create(t))).request('tools/list');
  const names = (tools) => tools.map((tool) => tool.name).join(' ');
  assert.equal(
    names(result.tools),
    'list_projects read_project create_project delete_project add_tasks_to_project finalize_project generate_project_plan ' +
      'list_tasks read_task create_task update_task delete_task approve_task get_next_task ' +
      'mark_task_done claim_next_task propose_task get_queue_status',
  );
  assert.equal(
    names(result.tools.filter((tool) => tool.annotations?.readOnlyHint)),
    'list_projects read_project list_tasks read_task get_next_task get_queue_status',
  );
  assert.ok(JSON.stringify(result).length < 10_000);
  const expectPlain = (schema) => {
    assert.equal(typeof schema.type, 'string');
    for (const key of Object.keys(schema)) assert.match(key, /^(type|properties|required|items|enum|description)$/);
    if (schema.type === 'array') expectPlain(schema.items);
    Object.values(schema.properties ?? {}).forEach(expectPlain);
  };
  result.tools.forEach((tool) => expectPlain(tool.inputSchema));
});

test('each tool has the shape and the words of taskqueue-mcp', async (t) => {
  const { mcp, created } = await withProject(t, { projectPlan: '', unknown: 1 });
  const expect = async (name, args, result) => assert.deepEqual(await mcp.call(name, args), result, name);
  const brief = (n, title) => ({ id: `task-${n}`, ...steps(title)[0] });
  const task = (n, title, more) => ({ ...brief(n, title), status: 'not started', approved: false, completedDetails: '', ...more });
  const briefs = [brief(1, 'A'), brief(2, 'B'), brief(3, 'C')];
  assert.deepEqual(created, { projectId, totalTasks: 3, tasks: briefs, message: 'Project proj-1 created with 3 tasks.' });
  const message = 'Added 1 tasks to project proj-1';
  await expect('add_tasks_to_project', { projectId, tasks: steps('D') }, { newTasks: [brief(4, 'D')], message });
  const advised = { projectId, ...steps('E')[0], toolRecommendations: 'grep', ruleRecommendations: '' };
  await expect('create_task', advised, { newTasks: [brief(5, 'E')], message });
  await expect('read_task', at(5), { projectId, task: task(5, 'E', { toolRecommendations: 'grep' }) });
  const edit = { title: 'F', description: 'Do F', toolRecommendations: '', completedDetails: 'dropped' };
  await expect('update_task', at(5, edit), { task: task(5, 'F', { toolRecommendations: '' }) });
  for (const n of [2, 3, 4, 5]) await expect('delete_task', at(n), { message: `Task task-${n} deleted from project proj-1` });

  const tasks = [task(1, 'A')];
  await expect('read_project', { projectId }, { projectId, initialPrompt: 'Goal', projectPlan: 'Goal', completed: false, autoApprove: true, tasks });
  await expect('list_tasks', {}, { message: 'Tasks in the system:\n1 tasks found.', tasks });
  await expect('list_tasks', { projectId }, { message: 'Tasks in the system for project proj-1:\n1 tasks found.', tasks });
  await expect('get_next_task', { projectId }, { projectId, task: tasks[0] });
  await expect('update_task', at(1, { status: 'in progress' }), { task: task(1, 'A', { status: 'in progress' }) });
  const finished = { completedDetails: 'Did it', approved: true };
  await expect('update_task', { ...done(1), status: 'done' }, { task: task(1, 'A', { ...finished, status: 'done' }) });
  await expect('approve_task', at(1), { projectId, task: { ...brief(1, 'A'), ...finished } });
  await expect('get_next_task', { projectId }, { message: 'All tasks have been completed and approved. Awaiting project completion approval.' });
  const projects = [{ projectId, initialPrompt: 'Goal', totalTasks: 1, completedTasks: 1, approvedTasks: 1 }];
  await expect('list_projects', {}, { message: 'Current projects in the system:', projects });
  await expect('finalize_project', { projectId }, { projectId, message: 'Project is fully completed and approved.' });
  for (const name of ['add_tasks_to_project', 'create_task', 'update_task', 'delete_task', 'get_next_task', 'finalize_project']) {
    assert.equal(await mcp.refusal(name, at(1, { ...steps('X')[0], tasks: [] })), 'Project is already completed', name);
  }
  await expect('delete_project', { projectId }, { status: 'project_deleted', message: 'Project proj-1 has been deleted.' });
  const again = await mcp.call('create_project', { initialPrompt: 'Again', tasks: steps('A') });
  assert.deepEqual([again.projectId, ids(again.tasks)], ['proj-2', ['task-6']], 'ids are never reused');
});

test('bad arguments are protocol errors, found before any lookup', async (t) => {
  const mcp = await Mcp.start(t, await World.create(t));
  const missing = (name, type = 'string') => `Invalid or missing required parameter: ${name} (Expected ${type})`;
  const project = (more) => ['create_project', { initialPrompt: 'x', tasks: [], ...more }];
  for (const [name, args, message] of [
    ['read_project', { projectId: '' }, missing('projectId')],
    ['read_task', { projectId: 'nonsense', taskId: null }, missing('taskId')],
    [...project({ tasks: 'x' }), missing('tasks', 'array')],
    [...project({ tasks: [...steps('A'), { title: 'B' }] }), missing('description in task at index 1')],
    [...project({ tasks: [1] }), 'Task at index 0 must be an object'],
    [...project({ autoApprove: 'no' }), "Invalid type for optional parameter 'autoApprove' (Expected boolean)"],
    [...project({ projectPlan: null }), "Invalid type for optional parameter 'projectPlan' (Expected string)"],
    ['update_task', at(1, { status: 'finished' }), "Invalid status: must be one of 'not started', 'in progress', 'done'"],
    ['update_task', at(1, { status: 'done' }), missing("completedDetails (required when status = 'done')")],
    ['mark_task_done', at(1), missing('completedDetails')],
  ]) {
    assert.deepEqual((await mcp.raw(name, args)).error, { code: -32602, message: `MCP error -32602: ${message}` });
  }
});

test('refusals have the words of taskqueue-mcp, and transitions are enforced', async (t) => {
  const { mcp } = await withProject(t);
  await mcp.call('create_project', { initialPrompt: 'Empty', tasks: [] });
  await mcp.call('mark_task_done', done(1));
  for (const [name, args, message] of [
    ['read_project', { projectId: 'proj-9' }, 'Project proj-9 not found'],
    ['list_tasks', { projectId: 'nonsense' }, 'Project nonsense not found'],
    ['delete_project', { projectId: 'proj-9' }, 'Project not found: proj-9'],
    ['read_task', at(1, { projectId: 'proj-2' }), 'Task task-1 not found'],
    ['get_next_task', { projectId: 'proj-2' }, 'Project has no tasks'],
    ['list_projects', { state: 'x' }, 'Invalid state parameter. Must be one of: open, pending_approval, completed, all'],
    ['approve_task', at(2), 'Task not done yet'],
    ['finalize_project', { projectId }, 'Not all tasks are done'],
    ['update_task', at(1, { title: 'x' }), 'Cannot modify an approved task'],
    ['delete_task', at(1), 'Cannot delete an approved task'],
    ['update_task', { ...done(2), status: 'done' }, "Invalid status transition from 'not started' to 'done'. The allowed step is 'in progress'"],
  ]) {
    assert.equal(await mcp.refusal(name, args), message);
  }
  for (const status of ['in progress', 'not started']) assert.equal((await mcp.call('update_task', at(2, { status }))).task.status, status);
  await mcp.call('finalize_project', { projectId: 'proj-2' });
});

test('the state filters', async (t) => {
  const { world, mcp } = await withProject(t, { autoApprove: false });
  for (const n of [1, 2]) await mcp.call('mark_task_done', done(n));
  await world.ok('approve', '1');
  for (const initialPrompt of ['Empty', 'Closed']) await mcp.call('create_project', { initialPrompt, tasks: [] });
  await mcp.call('finalize_project', { projectId: 'proj-3' });
  for (const [state, tasks, projects] of [['open', '23', '12'], ['pending_approval', '2', '2'], ['completed', '1', '3'], ['all', '123', '123']]) {
    const numbers = async (key) => ids((await mcp.call(`list_${key}`, { state }))[key]).join().replace(/\D/g, '');
    assert.deepEqual([await numbers('tasks'), await numbers('projects')], [tasks, projects], state);
  }
});

test('an agent cannot get past a checkpoint, and the person is told', async (t) => {
  const notices = [];
  const webhook = await listen(t, async (request, response) => {
    notices.push(JSON.parse(Buffer.concat(await request.toArray())).event);
    response.end();
  });
  const { world, mcp } = await withProject(t, { autoApprove: false }, { 'notify.webhook': webhook });
  assert.equal(
    (await mcp.call('mark_task_done', done(1))).message,
    'Task marked as done but requires human approval.\nTo approve, user should run: offpeak approve-task -- proj-1 task-1',
  );
  await until('a notice', () => notices.includes('approval'));
  assert.match(await mcp.refusal('approve_task', at(1)), /offpeak approve proj-1 task-1$/);
  assert.equal((await mcp.call('update_task', { ...done(1), status: 'done', approved: true, autoApprove: true })).task.approved, false);
  assert.equal((await mcp.call('get_next_task', { projectId })).task.id, 'task-1');
  assert.equal((await mcp.call('claim_next_task', { projectId, agent: 'a' })).task, undefined);
  assert.match(await mcp.refusal('update_task', at(1, { status: 'not started' })), /allowed step is 'in progress'/);
  for (const status of ['done', 'in progress', 'not started']) {
    await mcp.call('update_task', { ...done(1), status });
    for (const name of ['delete_task', 'delete_project']) assert.match(await mcp.refusal(name, at(1)), /offpeak approve task-1/);
  }

  for (const n of [1, 2, 3]) await mcp.call('mark_task_done', done(n));
  assert.equal(await mcp.refusal('finalize_project', { projectId }), 'Not all done tasks are approved');
  for (const command of ['approve 1', 'approve -f 1', 'finalize 1', 'project rm 1', 'project auto-approve 1 true']) {
    const { err } = await world.start(OFFPEAK, command.split(' '), { env: { CLAUDECODE: '1' } }).done;
    assert.match(err, /needs a terminal/, command);
  }
  for (const n of '123') await world.ok('approve', n);
  assert.equal(await mcp.refusal('approve_task', at(1)), 'Task is already approved');
  for (const name of ['finalize_project', 'delete_project']) assert.match(await mcp.refusal(name, { projectId }), /offpeak finalize proj-1$/);
  await until('a notice', () => notices.includes('finalize'));
  await world.ok('finalize', projectId);
  assert.equal((await mcp.call('read_project', { projectId })).completed, true);
});

test('once the person turns autoApprove on, a waiting task can be approved', async (t) => {
  const { world, mcp } = await withProject(t, { autoApprove: false });
  await mcp.call('mark_task_done', done(1));
  await world.ok('project', 'auto-approve', projectId, 'on');
  assert.equal((await mcp.call('approve_task', at(1))).task.approved, true);
});

test('a person restores a deleted project as it was', async (t) => {
  const { world, mcp } = await withProject(t);
  await mcp.call('mark_task_done', done(1));
  const before = await mcp.call('read_project', { projectId });
  await mcp.call('delete_project', { projectId });
  assert.deepEqual([(await mcp.call('list_tasks')).tasks, ids(await world.json('project', 'list', '--deleted'))], [[], [projectId]]);
  await world.ok('project', 'restore', projectId);
  assert.deepEqual(await mcp.call('read_project', { projectId }), before);
});

test('a proposal is held, and shows in the status', async (t) => {
  const { world, mcp } = await withProject(t);
  const { task, message } = await mcp.call('propose_task', { prompt: 'Do this tonight', dir: world.repo({ a: '' }), check: 'echo mine' });
  assert.match(message, /offpeak release task-4$/);
  assert.equal((await world.json('show', task.id)).state, 'held');
  assert.doesNotMatch(await world.ok('show', task.id), /echo mine/);
  assert.equal((await mcp.call('get_queue_status')).next, null);
  await world.ok('release', task.id);
  assert.equal((await mcp.call('get_queue_status')).next.id, task.id);
});

test('long lists are paged, with a note', async (t) => {
  const { mcp, created } = await withProject(t, { tasks: steps(...Array.from({ length: 1200 }, (_, n) => `T${n}`)) });
  for (const name of ['list_tasks', 'read_project']) {
    assert.match((await mcp.call(name, { projectId })).note, /^Showing tasks 1 to (\d+) of 1200. Call again with offset \1 /);
    assert.deepEqual(ids(await mcp.all(name, { projectId }, 'tasks')), ids(created.tasks));
  }
});

test('calls that a client sends together take effect in order', async (t) => {
  const { mcp } = await withProject(t, { tasks: [] });
  const titles = Array.from({ length: 200 }, (_, n) => `T${n}`);
  const added = steps(...titles).map((step) => mcp.call('create_task', { projectId, ...step }));
  const [{ tasks }] = await Promise.all([mcp.call('list_tasks'), ...added]);
  assert.deepEqual(tasks.map((task) => task.title), titles);
});

test('four servers add and claim at once, and lose nothing', async (t) => {
  const { world, mcp } = await withProject(t, { tasks: [] });
  const servers = await Promise.all([1, 2, 3, 4].map(() => Mcp.start(t, world)));
  const atOnce = (call) => Promise.all(servers.flatMap((server, s) => Array.from({ length: 50 }, (_, n) => call(server, `${s}-${n}`))));
  const titles = (tasks) => new Map(tasks.map((task) => [task.id, task.title]));
  const added = await atOnce(async (server, name) => (await server.call('create_task', { projectId, ...steps(name)[0] })).newTasks[0]);
  assert.equal(titles(added).size, 200);
  assert.deepEqual(titles(await mcp.all('list_tasks', {}, 'tasks')), titles(added));
  const claimed = await atOnce(async (server, agent) => (await server.call('claim_next_task', { projectId, agent })).task);
  assert.deepEqual(titles(claimed), titles(added));
});

test('kill -9 in mid-write keeps what was acknowledged, and no half of a call', async (t) => {
  const { world, mcp } = await withProject(t, { tasks: [] });
  const tasks = steps(...Array.from({ length: 25 }, (_, n) => `T${n}`));
  const acknowledged = [];
  for (let round = 0; round < 10; round++) {
    const server = await Mcp.start(t, world);
    const calls = Array.from({ length: 30 }, () => server.raw('add_tasks_to_project', { projectId, tasks }));
    await Promise.race(calls);
    server.child.kill('SIGKILL');
    const replies = (await Promise.all(calls)).filter((reply) => !reply.gone);
    acknowledged.push(...replies.flatMap(({ result }) => ids(JSON.parse(result.content[0].text).newTasks)));
  }
  const stored = new Set(ids(await mcp.all('list_tasks', {}, 'tasks')));
  assert.ok(acknowledged.length < 10 * 30 * tasks.length, 'some calls were cut off');
  assert.deepEqual([acknowledged.filter((id) => !stored.has(id)), stored.size % tasks.length], [[], 0]);
  assert.equal((await mcp.call('list_projects')).projects[0].totalTasks, stored.size);
});

test("the commands work as typed in taskqueue's manual", async (t) => {
  const { world, mcp } = await withProject(t, { autoApprove: false });
  const typed = (line) => world.ok(...line.split(' '));
  await mcp.call('mark_task_done', done(1));
  for (const line of ['list-tasks', 'list-tasks -p proj-1', 'list-tasks -- -p proj-1 -s open']) {
    assert.match(await typed(line), /proj-1 +Goal\n +░+ +0\/1\/3 .*not completed.*\n +task-1 +A +\[done, not approved\]\n +Do A\n/, line);
  }
  assert.match(await typed('list -- -p proj-1'), /task-3/);
  assert.match(await typed('list-tasks -p proj-1 -s completed'), /No tasks found matching state 'completed' in project proj-1\./);
  await typed('approve-task -- proj-1 task-1');
  assert.match(await typed('approve-task proj-1 task-1'), /already approved/);
  assert.equal((await world.run('approve', 'proj-1', 'task-2')).code, 1);
  assert.match((await world.run('finalize', 'proj-1')).err, /Not all tasks are done[^]*task-2[^]*task-3/);
  await typed('approve-task -- proj-1 task-2 --force');
  await typed('approve task-3 -f');
  await typed('finalize -- proj-1');
  assert.match(await typed('finalize proj-1'), /already finalized/);
  assert.match(await typed('list-tasks -s completed'), /█+ +3\/3\/3 approved\/done\/total, completed/);
});

/** A project of three tasks, handed to a queue whose agent notes each task's letter in the file `order`. */
async function handedOver(t, options) {
  const tasks = steps('A', 'B', 'C');
  Object.assign(tasks[1], { toolRecommendations: 'Use ripgrep', ruleRecommendations: 'No new crates' });
  const { world, mcp } = await withProject(t, { tasks, ...options }, { 'quota.pacing': false });
  const run = (letter) => [`echo ${letter} >> order`, `printf %s "$MESSAGE" > ${letter}.txt`];
  const turns = [...'ABC'].map((letter) => ({ when: `Do ${letter}`, run: run(letter), say: 'Done.' }));
  write(world.dir, { 'agent.json': JSON.stringify({ usage: [1, 1], turns }) });
  await world.set({ 'agent.command': `${OFFPEAK} scripted-agent ${join(world.dir, 'agent.json')}` });
  const app = world.repo({ order: '' });
  const shown = await world.ok('project', 'hand-over', projectId, '--dir', app, '--check', 'test -s order');
  return { world, mcp, app, shown };
}

test('a project handed to the queue runs in order, out of the reach of agents', async (t) => {
  const { world, mcp, app, shown } = await handedOver(t);
  assert.match(shown, /Use ripgrep[^]*No new crates/, 'the person sees all that goes into the prompts');
  for (const name of ['mark_task_done', 'delete_task', 'delete_project']) assert.match(await mcp.refusal(name, done(2)), /only the user/);
  assert.equal((await mcp.call('claim_next_task', { projectId, agent: 'a' })).task, undefined);
  assert.match((await mcp.call('create_task', { projectId, ...steps('D')[0] })).note, /held until the user releases/);
  await world.serve();
  await world.reaches('task-3', 'done');
  assert.equal(read(app, 'order'), 'A\nB\nC\n');
  assert.match(read(app, 'B.txt'), /Use ripgrep[^]*No new crates/);
  assert.equal((await world.json('show', 'task-4')).state, 'held');
});

test('a project handed to the queue stops at each checkpoint, for as long as the person wants them', async (t) => {
  const { world, mcp, app } = await handedOver(t, { autoApprove: false });
  await world.serve();
  await world.reaches('task-1', 'approval');
  assert.match(await mcp.refusal('approve_task', at(1)), /human approval/);
  assert.deepEqual([(await world.json('show', 'task-2')).state, read(app, 'order')], ['queued', '']);
  await world.ok('project', 'auto-approve', projectId, 'true');
  await world.ok('approve', projectId, 'task-1');
  await world.reaches('task-3', 'done');
});
