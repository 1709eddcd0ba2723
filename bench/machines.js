// Several daemons on one PostgreSQL server, all on this machine.
import { execFileSync } from 'node:child_process';
import { connection } from './clients.js';
import { adding, draining, rate } from './pull.js';
import { Home, cleanUp, table, time } from './tools.js';

const SERVER = process.env.OFFPEAK_TEST_POSTGRES ?? '';

/** @type {(url: string, sql: string) => unknown} */
const psql = (url, sql) => execFileSync('psql', ['-qXv', 'ON_ERROR_STOP=1', url, '-c', sql]);

/** @type {(name: string) => string} */
function database(name) {
  psql(SERVER, `CREATE DATABASE ${name}`);
  return SERVER.replace(/\w+$/, name);
}

/** @type {(count: number) => Promise<number[]>} */
async function claims(count) {
  const database_url = database(`claims_${count}`);
  const daemons = await Promise.all(Array.from({ length: count }, () => new Home({ database_url }).serve()));
  const open = (/** @type {number} */ at) => connection(daemons[at % count].port);
  await rate(open, 32, adding(5000));
  const perSecond = await rate(open, 32, draining(true));
  await cleanUp();
  return [count, perSecond];
}

/** Grows the history to `size` by copying the first finished task inside the database, which takes seconds. @type {(url: string, size: number) => void} */
function grow(url, size) {
  psql(url, `
    CREATE TEMP TABLE ids AS SELECT generate_series((SELECT max(task) + 1 FROM events), ${size}) AS n;
    INSERT INTO tasks SELECT n, state, lane, rank, n, project, ended_at, machine, busy, place, model, title, prompt,
      replace(doc, '"task-1"', '"task-' || n || '"') FROM tasks, ids WHERE id = 1;
    INSERT INTO events (at, task, notable, kind, en, ja) SELECT 0, n, 0, 'done', 'Done', '完了' FROM ids;
    UPDATE tallies SET n = n + (SELECT count(*) FROM ids) WHERE state = 'done';
    ANALYZE`);
  psql(url, 'CHECKPOINT');
}

async function latency() {
  const database_url = database('latency');
  const home = new Home({ database_url });
  const client = connection((await home.serve()).port, `Authorization: Bearer ${home.run('token').trim()}\r\n`);
  await rate(() => client, 1, adding(1));
  await rate(() => client, 1, draining(true));
  const rows = [];
  for (const size of [1000, 100_000, 1_000_000]) {
    grow(database_url, size);
    const cycle = draining(true);
    const timed = [() => client.ok('/tasks/add?title=Work'), () => cycle(client, 'a'), () => client.ok('/tasks/status'), () => client.ok('/'), () => client.ok('/history')];
    const row = [size];
    for (const work of timed) row.push(await time(work, 101));
    rows.push(row);
  }
  return rows;
}

export async function measure() {
  table('PostgreSQL: 32 workers spread over the daemons', ['Daemons', 'take-done/s'], [await claims(1), await claims(2), await claims(4)]);
  table('PostgreSQL: latency (median ms)', ['Tasks stored', 'add', 'take, then done', 'status', 'Main page', 'History page'], await latency());
}
