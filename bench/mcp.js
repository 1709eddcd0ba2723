// MCP over stdio, on projects of 1,000 tasks made through the tools themselves.
import { mcpSession, resultOf } from './clients.js';
import { Home, cleanUp, median, memory, table, time } from './tools.js';

const SIZES = [100, 10_000, 100_000];

/** taskqueue-mcp 1.4.1, measured apart from this run on a machine of the same kind. It never syncs. */
const RECORDED = {
  'Start to tools/list (ms)': [170, 140, 160],
  'create_task (ms)': [2, 36, 380],
  'update_task (ms)': [2, 36, 380],
  'get_next_task (ms)': [1, 17, 190],
  'list_projects (ms)': [1, 20, 220],
  'Memory after start (MiB)': [54, 64, 217],
};

const task = (/** @type {number} */ n) => ({ title: `Task number ${n}`, description: `Implement part ${n} of the feature, add tests and update the documentation.` });

/** @type {(size: number) => Promise<number[]>} */
async function measureAt(size) {
  const home = new Home();
  const filler = await mcpSession(home);
  let projectId = '';
  for (let first = 0; first < size; first += 1000) {
    const tasks = Array.from({ length: Math.min(1000, size) }, (_, n) => task(first + n));
    projectId = resultOf(await filler.call('create_project', { initialPrompt: `Project ${first}`, tasks })).projectId;
  }
  let session = filler;
  const start = await time(async () => (session = await mcpSession(home)).request('tools/list', {}), 7);
  await session.call('get_next_task', { projectId });
  const resident = memory(session.child);

  /** @type {number[][]} */
  const rounds = [];
  while (rounds.length < 200) {
    let made = '';
    const created = await time(async () => (made = await session.call('create_task', { projectId, ...task(size) })), 1);
    const ids = { projectId, taskId: resultOf(made).newTasks[0].id };
    rounds.push([
      created,
      await time(() => session.call('update_task', { ...ids, status: 'in progress' }), 1),
      await time(() => session.call('get_next_task', { projectId }), 1),
      await time(() => session.call('list_projects'), 1),
    ]);
    await session.call('delete_task', ids);
  }
  await cleanUp();
  return [start, ...rounds[0].map((_, call) => median(rounds.map((round) => round[call]))), resident];
}

export async function measure() {
  /** @type {number[][]} */
  const columns = [];
  for (const size of SIZES) columns.push(await measureAt(size));
  const rows = Object.entries(RECORDED).map(([name, theirs], row) => [name, ...columns.map((ours, at) => `${ours[row].toPrecision(3)} (${(theirs[at] / ours[row]).toFixed(1)}×)`)]);
  table("MCP (and how many times less than taskqueue-mcp's recorded figure)", ['Tasks stored', ...SIZES], rows);
  const bytes = (await (await mcpSession(new Home())).request('tools/list', {})).length;
  console.log(`\n\`tools/list\` is ${bytes.toLocaleString('en')} bytes.`);
}
