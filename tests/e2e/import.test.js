// Import and export.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { Mcp } from './support/mcp.js';
import { OFFPEAK, ROOT, World, read, write } from './support/world.js';

const sample = (name) => read(ROOT, 'tests/data/taskqueue', `${name}.json`);
const CURRENT = sample('current-1.4.1');
const exported = async (world) => JSON.parse(await world.ok('export', '--format', 'taskqueue'));
const counts = ({ projects, tasks, skipped }) => [projects, tasks, skipped];
const titles = (tasks) => tasks.map((task) => task.title);
const project = (n, ...tasks) => ({ projectId: `proj-${n}`, initialPrompt: `Goal ${n}`, tasks });
const task = (n, title = `Task ${n}`) => ({ id: `task-${n}`, title });
const file = (...projects) => JSON.stringify({ projects });

function importText(world, text, name = 'tasks.json', ...flags) {
  write(world.dir, { [name]: text });
  return world.json('import', name, ...flags);
}

for (const name of ['current-1.4.1', 'japanese-id-gaps']) {
  test(`${name} comes back as it went in, with a BOM and repeated too`, async (t) => {
    const world = await World.create(t);
    const text = `\ufeff${sample(name).replaceAll('\n', '\r\n')}`;
    const first = await importText(world, text);
    assert.deepEqual(counts(await world.json('import', 'tasks.json')), [0, 0, first.projects + first.tasks]);
    assert.deepEqual(await exported(world), JSON.parse(sample(name)));
    assert.equal(read(world.dir, 'tasks.json'), text);
  });
}

test('the older shapes are read, as manual approval', async (t) => {
  const world = await World.create(t);
  await importText(world, sample('legacy-requests'));
  const [blog, domain] = (await exported(world)).projects;
  assert.deepEqual([blog.projectId, blog.projectPlan, blog.autoApprove, domain.completed], ['proj-1', 'Export, import, redirect.', false, true]);
  assert.deepEqual(blog.tasks.map((task) => `${task.status} ${task.approved}`), ['done true', 'done false', 'not started false']);

  await importText(world, file(project(1741234567890, task(1741234567891))));
  assert.equal((await exported(world)).projects[2].autoApprove, false);
  assert.equal((await world.json('add', 'Next', '--for', 'workers')).id, 'task-1741234567892');
});

test('ids that are taken are replaced and reported, and the order stays', async (t) => {
  const world = await World.create(t);
  await world.ok('project', 'new', 'Mine', '--task', 'One', '--task', 'Two');
  const { renumbered } = await importText(world, CURRENT);
  assert.deepEqual(renumbered, [['proj-1', 'proj-5'], ['task-1', 'task-7'], ['task-2', 'task-8']]);
  const { projects } = await exported(world);
  assert.deepEqual([titles(projects[0].tasks), titles(projects[4].tasks)], [['One', 'Two'], titles(JSON.parse(CURRENT).projects[0].tasks)]);
  await world.ok('rm', 'task-4');
  assert.deepEqual(counts(await importText(world, CURRENT)), [0, 0, 10], 'what was deleted since stays deleted');
});

test('an id that a file holds twice costs neither holder, nor anyone else their id', async (t) => {
  const world = await World.create(t);
  const text = file(project(1, task(1), task(1)), { ...project(1, task(2)), initialPrompt: 'Twin' }, project(2, task(3)));
  assert.deepEqual(counts(await importText(world, text)), [3, 4, 0]);
  assert.deepEqual((await exported(world)).projects.map((project) => project.initialPrompt), ['Goal 1', 'Goal 2', 'Twin']);
  assert.deepEqual(counts(await importText(world, text)), [0, 0, 7]);
});

test('a file with any fault is refused whole', async (t) => {
  const world = await World.create(t);
  for (const text of ['', CURRENT.slice(0, -40), CURRENT.replace('task-6', 'six'), CURRENT.replace('not started', 'later'), '{}', '{"offpeak":99}']) {
    write(world.dir, { 'bad.json': text });
    const { code, err } = await world.run('import', 'bad.json');
    assert.match(err, /bad.json cannot be imported[^]*Nothing was changed/);
    assert.equal(code, 1);
  }
  assert.deepEqual(await exported(world), { projects: [] });
});

test("taskqueue-mcp's own file is imported on first use, once, also by four servers together", async (t) => {
  const world = await World.create(t);
  const path = `${process.platform === 'darwin' ? 'Library/Application Support' : '.local/share'}/taskqueue-mcp/tasks.json`;
  write(world.home, { [path]: CURRENT });
  for (const mcp of await Promise.all([1, 2, 3, 4].map(() => Mcp.start(t, world)))) {
    assert.equal((await mcp.call('list_tasks')).tasks.length, 6);
  }
  write(world.home, { [path]: file(project(9)) });
  assert.deepEqual(await exported(world), JSON.parse(CURRENT));
});

test('TASK_MANAGER_FILE_PATH selects a store of its own, and every reminder names it', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ 'tasks.json': CURRENT });
  const path = join(app, 'tasks.json');
  const mcp = await Mcp.start(t, world, { TASK_MANAGER_FILE_PATH: path });
  const waiting = { projectId: 'proj-1', taskId: 'task-2' };
  assert.ok((await mcp.refusal('delete_task', waiting)).includes(`offpeak --file-path ${path} approve`));
  const command = (await mcp.refusal('approve_task', waiting)).split('run: offpeak ')[1];
  await world.ok(...command.split(' '));
  assert.equal((await mcp.call('read_task', waiting)).task.approved, true);
  assert.deepEqual([(await world.json('-f', path, 'list-tasks')).length, await world.json('list-tasks')], [4, []]);
  assert.equal(world.git(app, 'status', '--porcelain'), '');

  const env = { TASK_MANAGER_FILE_PATH: path };
  const { out } = await world.start(OFFPEAK, ['--json', 'list-tasks', '--file-path', 'new/tasks.json'], { env }).done;
  assert.deepEqual(JSON.parse(out), [], 'the option beats the variable, and the file need not exist');
});

test('a plain export carries everything to another store, and is harmless in its own', async (t) => {
  const [world, other] = [await World.create(t), await World.create(t)];
  const app = world.repo({ a: '' });
  await importText(world, CURRENT);
  await world.ok('project', 'new', 'Binned', '--task', 'Kept in the bin');
  await world.ok('project', 'rm', 'proj-5');
  const first = await world.add(app, 'First', '--check', 'true', '--priority', 'high', '--hold');
  await world.add(app, 'Second', '--after', first);
  await world.ok('rm', await world.add(app, 'Deleted'));
  const path = join(world.dir, 'all.json');
  await world.ok('export', path);

  await other.ok('import', path);
  for (const store of [world, other]) {
    const { projects, tasks } = await store.json('import', path);
    assert.deepEqual([projects, tasks], [0, 0]);
    const [before, after] = [JSON.parse(read(path)), JSON.parse(await store.ok('export'))];
    for (const part of ['projects', 'tasks', 'events']) assert.deepEqual(after[part], before[part], part);
    await store.ok('project', 'restore', 'proj-5');
    assert.equal((await store.json('show', 'task-7')).title, 'Kept in the bin');
    assert.equal(await store.add(app, 'Next'), 'task-11');
  }
});

test('a task that ran keeps its log, diff and evidence, also under a new id', async (t) => {
  const [world, other] = [await World.create(t), await World.create(t)];
  write(world.dir, { 'agent.json': JSON.stringify({ usage: [7, 9], turns: [{ run: ['echo new > a'], say: 'Rewrote it.' }] }) });
  await world.set({ 'agent.command': `${OFFPEAK} scripted-agent ${join(world.dir, 'agent.json')}` });
  const app = world.repo({ a: 'old\n' });
  await world.add(app, 'Rewrite', '--check', 'grep new a');
  await world.ok('run');
  await world.add(app, 'Later', '--after', 'task-1');
  await other.ok('add', 'Mine', '--for', 'workers');
  assert.deepEqual((await importText(other, await world.ok('export'))).renumbered, [['task-1', 'task-3']]);
  assert.match(await other.ok('log', 'task-3'), /Rewrote it/);
  assert.match(await other.ok('diff', 'task-3'), /^\+new$/m);
  assert.equal((await other.json('show', 'task-3')).evidence.check.exit_code, 0);
  assert.deepEqual((await other.json('show', 'task-2')).after, ['task-3']);
  assert.equal((await other.json('status')).usage.five_hour.used, 7);
});

test('an import that adds to a deleted project keeps what is in the bin', async (t) => {
  const world = await World.create(t);
  await importText(world, file(project(1, task(1))));
  await world.ok('project', 'rm', 'proj-1');
  await importText(world, file(project(1, task(1), task(2))));
  await world.ok('project', 'restore', 'proj-1');
  assert.deepEqual(titles((await exported(world)).projects[0].tasks), ['Task 1', 'Task 2']);
});

test('a jotted list becomes tasks, and what is left out is counted', async (t) => {
  const world = await World.create(t);
  const app = world.repo({ a: '' });
  const list = '# Tonight\nSome words.\n- [ ] Run the tests\n- [x] Old\n1. Fix this config\n```yaml\n- not a task\n```\n・索引を張る\n- Run the tests\n';
  const { notes } = await importText(world, list, 'todo.md', '--dir', app, '--hold');
  assert.deepEqual(notes, ['Left out 1 ticked as done.', 'Left out 1 lines that are not list items.']);
  const tasks = await world.json('list');
  assert.deepEqual(titles(tasks), ['Run the tests', 'Fix this config', '索引を張る', 'Run the tests']);
  assert.deepEqual([tasks[1].state, tasks[1].prompt], ['held', 'Fix this config\n```yaml\n- not a task\n```']);
  assert.deepEqual(counts(await world.json('import', 'todo.md', '--dir', app)), [0, 0, 4]);
  assert.deepEqual(counts(await importText(world, 'One\r\n\r\nTwo\r\n', 'todo.txt', '--for', 'workers')), [0, 2, 0]);
});
