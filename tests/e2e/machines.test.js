// Machines on a PostgreSQL that stalls, restarts, is cut off, or asks for TLS and a password.
// OFFPEAK_DRAIN_TASKS sets the size of the last trial.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { PASSWORD, Postgres, link } from './support/postgres.js';
import { killHard, landed, readIfThere, request, standInWorld, survivors } from './support/stand-in.js';
import { OFFPEAK, read, until, write } from './support/world.js';

const LEASE_SECONDS = 8;
const QUICK = [{ run: ['echo work > "$(mktemp workXXXXXXXX)"'] }];
/** Goes on until the test writes `go` in this machine's home. */
const WAIT = 'echo $$ > ~/pid; while [ -d ~ ] && [ ! -e ~/go ]; do sleep 0.05; done';
const PATIENT = [{ run: [`echo begun > work.txt; ${WAIT}`] }];

let postgres;
before(async () => (postgres = await Postgres.start()));
after(() => postgres.remove());

/** A machine that has the repository "app" at a path of its own. */
async function machine(t, url, name, turns = QUICK, settings = {}) {
  const world = await standInWorld(t, turns, { 'machine.name': name, 'machine.lease_seconds': LEASE_SECONDS, ...settings });
  world.database = url;
  world.app = world.repo({ README: 'An app\n' }, `app-of-${name}`);
  await world.set({ [`folders.${world.app}.name`]: 'app', database_url: url });
  return world;
}

async function laptopAndServer(t, turns, settings) {
  const url = await postgres.database();
  return Promise.all(['laptop', 'server'].map((name) => machine(t, url, name, turns, settings)));
}

const add = (world, prompt = 'Work', ...flags) => world.add(world.app, prompt, '--check', 'test -f README', ...flags);
const because = (code) => (task) => task.reason_code === code;
const agentOf = (world) => until('the agent', () => Number(readIfThere(world.home, 'pid')));
const letFinish = (world) => write(world.home, { go: '' });

test('resume on one machine ends the back-off of another', async (t) => {
  const [laptop, server] = await laptopAndServer(t);
  await server.serve();
  const hold = { scope: 'machine', reason: { code: 'no_login', text: { en: '-', ja: '-' } }, failures: 6, retry_at: Math.floor(Date.now() / 1000) + 900 };
  const troubles = JSON.stringify({ holds: [{ ...hold, since: 0, signature: '', step: 'working', met_by: [], own_fault: false, reported: false }] });
  await postgres.sql(server.database, `INSERT INTO records SELECT 'local:troubles', name, '${troubles}' FROM records WHERE kind = 'machine' ON CONFLICT (kind, name) DO UPDATE SET doc = excluded.doc`);
  const id = await add(laptop);
  await server.reaches(id, because('no_login'));
  await laptop.ok('resume');
  await laptop.reaches(id, 'done');
});

test('a machine that loses the database stops its agent before the others take it for away, and goes on later', async (t) => {
  const url = await postgres.database();
  const network = await link(t, url);
  const [laptop, server] = await Promise.all([machine(t, url, 'laptop'), machine(t, network.url, 'server', PATIENT)]);
  const daemon = await server.serve();
  const id = await add(laptop);
  const agent = await agentOf(server);

  network.cut();
  await laptop.reaches(id, because('stranded'));
  assert.ok(!survivors(server).includes(agent));

  letFinish(server);
  network.mend();
  await laptop.reaches(id, 'done');
  assert.deepEqual(landed(server, server.app), [id]);
  assert.ok(!(daemon.seen.out + daemon.seen.err).includes(PASSWORD));
});

test('a run that is stopped for a database that stalls costs no attempt', async (t) => {
  const world = await machine(t, await postgres.database(), 'server', [{ run: ['touch work.txt'] }]);
  await world.serve();
  const id = await world.add(world.app, 'Work', '--check', `test -f work.txt || exit 1; ${WAIT}`);
  const check = await agentOf(world);
  const stall = 'SELECT pg_sleep(60) FROM (SELECT FROM format FOR UPDATE) AS turn';
  const stalling = assert.rejects(postgres.sql(world.database, stall), /canceling/);
  await until('the check to be stopped', () => !survivors(world).includes(check));
  letFinish(world);
  await postgres.sql(world.database, `SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND query = '${stall}'`);
  await stalling;
  assert.equal((await world.reaches(id, 'done')).fixes, 0);
});

test('TLS is used when the URL asks, and only with a certificate that holds', async (t) => {
  const url = await postgres.database();
  const world = await machine(t, `${url}?sslmode=verify-full&sslrootcert=${postgres.authority}`, 'laptop');
  await world.serve();
  const encrypted = `SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE datname = current_database() AND application_name = 'offpeak'`;
  assert.equal(await postgres.sql(url, encrypted), 't');

  const wrongName = `${url.replace('127.0.0.1', 'localhost')}?sslmode=verify-full&sslrootcert=${postgres.authority}`;
  for (const doubtful of [`${url}?sslmode=require`, `${url}?sslrootcert=${postgres.stranger}`, wrongName]) {
    const { code, err } = await world.start(OFFPEAK, ['list'], { env: { OFFPEAK_DATABASE_URL: doubtful } }).done;
    assert.equal(code, 1);
    assert.match(err, /certificate/);
  }
});

test('the password is printed nowhere, and is hidden from runs', async (t) => {
  const url = await postgres.database();
  const world = await machine(t, url, 'laptop', [{ run: ['env > agent.txt'] }]);
  await world.serve({ env: { OFFPEAK_DATABASE_URL: url } });
  await world.reaches(await world.add(world.app, 'Look around', '--check', 'env > ~/check.txt'), 'done');
  const seen = [read(world.app, 'agent.txt'), read(world.home, 'check.txt'), JSON.stringify(await request(world, '/api/v1/settings'))];

  const wrong = [url.replace(PASSWORD, `${PASSWORD}x`), `${url}-missing`, `${url}?colour=red`, `${url}?password=${PASSWORD}&sslmode=x`];
  for (const each of [url, ...wrong]) {
    for (const command of [['config', 'set', 'database_url', each], ['config', 'list'], ['status'], ['doctor'], ['export']]) {
      const { code, out, err } = await world.run(...command);
      if (command[0] === 'status') assert.equal(code, each === url ? 0 : 1, each);
      seen.push(out, err);
    }
  }
  assert.deepEqual(seen.filter((text) => text.includes(PASSWORD)), []);
});

test('three daemons drain the queue while one is killed and the database restarts', async (t) => {
  const count = Number(process.env.OFFPEAK_DRAIN_TASKS ?? 24);
  const url = await postgres.database();
  const machines = await Promise.all(['a', 'b', 'c'].map((name) => machine(t, url, name, QUICK, { 'machine.parallel': true })));
  const [first, , victim] = machines;
  write(first.dir, { 'list.md': Array.from({ length: count }, (_, n) => `- Job ${n}\n`).join('') });
  await first.ok('import', 'list.md', '--dir', first.app, '--check', 'test -f README');
  const daemons = await Promise.all(machines.map((world) => world.serve()));
  const status = async () => (await request(first, '/api/v1/status')).body;
  const reach = (what, holds) => until(async () => `${what}:\n${await first.ok('list')}`, async () => holds(await status()), 60 + count * 2);

  await reach('a quarter', ({ queue, running }) => queue.done >= count / 4 && running.some((task) => task.machine === 'c'));
  await killHard(daemons[2]);
  await reach('half', ({ queue }) => queue.done >= count / 2);
  await postgres.crash();
  await postgres.up();
  await reach('all but a stranded one', ({ queue }) => queue?.done >= count - 1);
  await victim.serve();
  await reach('all', ({ queue }) => queue.done === count);

  const commits = machines.map((world) => landed(world, world.app));
  t.diagnostic(`landed by each machine: ${commits.map((ids) => ids.length).join(', ')}`);
  assert.deepEqual(commits.flat().sort(), Array.from({ length: count }, (_, n) => `task-${n + 1}`).sort());
  await until('nothing to be left but the daemons', () => machines.every((world) => survivors(world).length === 1));
});
