// A throwaway PostgreSQL on loopback that a test can restart, and a network link to it that a test can cut.
import { execFile, execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { write } from './world.js';

export const PASSWORD = 'hunter2-secret';
const DEBIAN = '/usr/lib/postgresql';
const PATH = [...(existsSync(DEBIAN) ? readdirSync(DEBIAN) : []).map((version) => join(DEBIAN, version, 'bin')), process.env.PATH].join(':');

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

export class Postgres {
  #databases = 0;
  #dir = mkdtempSync(join(tmpdir(), 'op-pg-'));
  #owner = {};
  /** The authority that signed the server's certificate, which is for 127.0.0.1; and one that did not. */
  authority = join(this.#dir, 'authority.crt');
  stranger = join(this.#dir, 'stranger.crt');

  static async start() {
    const server = new Postgres();
    const dir = server.#dir;
    // PostgreSQL refuses to run as root.
    if (process.getuid() === 0) {
      const [uid, gid] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'postgres'])));
      server.#owner = { uid, gid };
      chownSync(dir, uid, gid);
    }
    write(dir, { password: PASSWORD, extensions: 'subjectAltName=IP:127.0.0.1\n' });
    const openssl = (line) => server.#run('openssl', ...line.split(' '));
    const newKey = (name) => `req -newkey rsa:2048 -nodes -subj /CN=${name} -keyout ${name}.key`;
    for (const name of ['authority', 'stranger']) await openssl(`${newKey(name)} -x509 -out ${name}.crt`);
    await openssl(`${newKey('server')} -out server.csr`);
    await openssl('x509 -req -in server.csr -CA authority.crt -CAkey authority.key -set_serial 1 -extfile extensions -out server.crt');
    await server.#run('chmod', '600', 'server.key');
    await server.#run('initdb', ...'-D data -U offpeak -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync'.split(' '));
    const probe = createServer();
    server.port = await listen(probe);
    await once(probe.close(), 'close');
    await server.up();
    return server;
  }

  async #run(program, ...args) {
    const options = { cwd: this.#dir, env: { PATH, LC_ALL: 'C' }, ...this.#owner };
    return (await promisify(execFile)(program, args, options)).stdout.trim();
  }

  up() {
    const tls = `-c ssl=on -c ssl_cert_file=${this.#dir}/server.crt -c ssl_key_file=${this.#dir}/server.key`;
    return this.#run('pg_ctl', '-w', '-D', 'data', '-l', 'log', '-o', `-h 127.0.0.1 -p ${this.port} -k ${this.#dir} ${tls}`, 'start');
  }

  /** With no shutdown, so that the next start has to recover. */
  crash() {
    return this.#run('pg_ctl', '-D', 'data', '-m', 'immediate', 'stop');
  }

  async remove() {
    await this.crash().finally(() => rmSync(this.#dir, { recursive: true }));
  }

  #url(database) {
    return `postgres://offpeak:${PASSWORD}@127.0.0.1:${this.port}/${database}`;
  }

  sql(url, statement) {
    return this.#run('psql', '-XAtc', statement, url);
  }

  /** The URL of a new, empty database. */
  async database() {
    const name = `queue${++this.#databases}`;
    await this.sql(this.#url('postgres'), `CREATE DATABASE ${name}`);
    return this.#url(name);
  }
}

/** A way to the database at `direct`. While it is cut, connections stay open and hear nothing, as on a dead network. */
export async function link(t, direct) {
  const url = new URL(direct);
  const target = Number(url.port);
  const sockets = new Set();
  let isCut = false;
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ port: target, host: '127.0.0.1', noDelay: true });
    for (const [from, to] of [[near, far], [far, near]]) {
      sockets.add(from);
      from.on('data', (bytes) => isCut || to.write(bytes));
      from.on('error', () => {}).on('close', () => (sockets.delete(from), isCut || to.end()));
    }
  });
  url.port = String(await listen(server));
  const reset = () => sockets.forEach((socket) => socket.destroy());
  t.after(() => (server.close(), reset()));
  return { url: url.href, cut: () => (isCut = true), mend: () => (reset(), (isCut = false)) };
}
