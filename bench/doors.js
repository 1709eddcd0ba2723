// Every feature through every door, at three sizes.
import { connection, mcpSession, resultOf } from './clients.js';
import { writeExport } from './seed.js';
import { Home, OFFPEAK, cleanUp, memory, table, time } from './tools.js';

const SIZES = (process.env.SIZES ?? '100,10000,100000').split(',').map(Number);

export async function measure() {
  /** @type {Map<string, number[]>} */
  const rows = new Map();
  for (const size of SIZES) {
    await measureAt(size, (name, value) => rows.set(name, [...(rows.get(name) ?? []), value]));
    await cleanUp();
  }
  table('Every door (median ms, unless a row says otherwise)', ['Tasks stored', ...SIZES], [...rows].map(([name, values]) => [name, ...values]));
}

/** @type {(size: number, note: (name: string, value: number) => void) => Promise<void>} */
async function measureAt(size, note) {
  const home = new Home({ 'quota.five_hour_cap': '0' });
  const root = home.repo({ 'a.txt': 'a\n' });
  const file = writeExport(home, size, root);
  note('CLI import, everything', await time(() => home.run('import', file), 1));
  note('CLI export, everything', home.timeCommand(`${OFFPEAK} export`, 3));
  const commands = [
    'list', 'list --json', 'list --search flaky', 'list --search nowhere', 'list --search 返品', 'status', 'show 1', 'diff 1', 'log 1',
    'edit 6 --title New', 'list-tasks', 'patrol', 'add Work --dir app',
  ];
  for (const command of commands) note(`CLI ${command}`, home.timeCommand(`${OFFPEAK} ${command}`));

  const { child, port } = await home.serve();
  const client = connection(port, `Authorization: Bearer ${home.run('token').trim()}\r\nAccept-Encoding: gzip\r\n`);
  const last = Math.ceil(size * 0.7 / 30);
  const pages = ['/', '/history', `/history?page=${last}`, '/history?q=flaky', '/history?q=nowhere', '/task/1', '/task/1/diff', '/projects', '/projects/1', '/patrols', '/settings'];
  for (const path of pages) note(`Page ${path.replace(/=\d+/, '=last')}`, await time(() => client.ok(path)));
  const plain = connection(port, `Authorization: Bearer ${home.run('token').trim()}\r\n`);
  const assets = String((await plain.ok('/')).body).match(/\/assets\/[^"]+/g);
  let bytes = 0;
  for (const path of new Set(['/', ...(assets ?? [])])) bytes += (await client.ok(path)).body.length;
  note('Page, first load (KB compressed)', bytes / 1000);

  for (const path of ['/status', '/tasks', '/tasks/1', '/tasks/1/log?offset=-32000', '/projects']) note(`API GET ${path}`, await time(() => client.ok(`/api/v1${path}`)));
  note('API POST /tasks', await time(() => client.ok('/api/v1/tasks', { prompt: 'Work', dir: root })));
  const worker = connection(port);
  for (const path of ['/tasks/add?title=Work', '/tasks/next', '/tasks/status', '/tasks?limit=100&status=pending']) note(`Pull ${path}`, await time(() => worker.ok(path)));
  note('Pull take, then done', await time(async () => worker.ok(`/tasks/done?id=${(await worker.json('/tasks/take?agent=a')).id}`)));
  note('Daemon after all that (MiB)', memory(child));

  const mcp = await mcpSession(home);
  const projectId = 'proj-1';
  const create = () => mcp.call('create_task', { projectId, title: 'Work', description: 'Do it' });
  const taskId = resultOf(await create()).newTasks[0].id;
  note('MCP create_task', await time(create));
  for (const name of ['read_task', 'get_next_task', 'read_project', 'list_projects', 'get_queue_status']) note(`MCP ${name}`, await time(() => mcp.call(name, { projectId, taskId })));
  note('MCP list_tasks, of all projects', await time(() => mcp.call('list_tasks', { state: 'open' })));
}
