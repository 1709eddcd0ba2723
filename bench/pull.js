// The pull API beside the Node baseline. Both sync every write that they acknowledge.
import { fileURLToPath } from 'node:url';
import { connection } from './clients.js';
import { Home, cleanUp, median, memory, table } from './tools.js';

const BASELINE = fileURLToPath(new URL('baseline/server.js', import.meta.url));
const ROUNDS = 3;

/** @typedef {Pick<ReturnType<typeof connection>, 'send' | 'json'>} Client */

/** Steps a second, with `workers` each repeating `step` until it gives false. @type {(open: (at: number) => Client, workers: number, step: (client: Client, name: string) => Promise<unknown>) => Promise<number>} */
export async function rate(open, workers, step) {
  const start = performance.now();
  let steps = 0;
  const work = async (/** @type {unknown} */ _, /** @type {number} */ at) => {
    for (const client = open(at); await step(client, `worker-${at}`); ) steps++;
  };
  await Promise.all(Array.from({ length: workers }, work));
  return steps / ((performance.now() - start) / 1000);
}

/** @type {(count: number) => (client: Client) => Promise<unknown>} */
export const adding = (count) => async (client) => count-- > 0 && client.json(`/tasks/add?title=Task%20${count}&description=Implement%20part%20${count}%20and%20add%20tests`);

/** One cycle, lost claims included. It throws if a task is given out twice. @type {(take: boolean) => (client: Client, name: string) => Promise<unknown>} */
export function draining(take) {
  const claimed = new Set();
  return async (client, name) => {
    for (;;) {
      const task = await client.json(take ? `/tasks/take?agent=${name}` : '/tasks/next');
      if (!task) return false;
      if (!take && (await client.send(`/tasks/claim?id=${task.id}&agent=${name}`)).status === 409) continue;
      if (claimed.has(task.id)) throw new Error(`${task.id} was claimed twice`);
      claimed.add(task.id);
      return client.json(`/tasks/done?id=${task.id}`);
    }
  };
}

/** @type {(ours: boolean) => Promise<Record<string, number>>} */
async function round(ours) {
  const home = new Home();
  const { child, port } = await (ours ? home.serve() : home.serve(process.execPath, [BASELINE], { PORT: '0' }));
  const kept = () => connection(port);
  /** @type {(method: 'send' | 'json') => (path: string) => Promise<any>} */
  const once = (method) => (path) => {
    const client = connection(port);
    return client[method](path).finally(client.close);
  };
  const fresh = () => ({ send: once('send'), json: once('json') });
  /** @type {Record<string, number>} */
  const figures = {};
  for (const [name, open, workers, count] of /** @type {const} */ ([['1 client', kept, 1, 1500], ['1 client, new connections', fresh, 1, 1000], ['32 clients', kept, 32, 3000]])) {
    figures[`${name}: adds/s`] = await rate(open, workers, adding(count));
    figures[`${name}: next-claim-done/s`] = await rate(open, workers, draining(false));
  }
  // The baseline has no take, so its ordinary cycle stands for it.
  if (ours) await rate(kept, 32, adding(10_000));
  figures['32 clients: take-done/s'] = ours ? await rate(kept, 32, draining(true)) : figures['32 clients: next-claim-done/s'];
  figures['Memory afterwards (MiB)'] = memory(child);
  await cleanUp();
  return figures;
}

export async function measure() {
  /** @type {Record<string, number>[][]} */
  const rounds = [];
  while (rounds.length < ROUNDS) rounds.push([await round(true), await round(false)]);
  const rows = Object.keys(rounds[0][0]).map((name) => {
    const [ours, theirs] = [0, 1].map((side) => median(rounds.map((pair) => pair[side][name])));
    return [name, ours, theirs, `${(ours / theirs).toFixed(2)}×`];
  });
  table(`Pull API (median of ${ROUNDS} alternating rounds)`, ['', 'offpeak', 'Node baseline', 'Ratio'], rows);
}
