// A bare MCP client over stdio, which shows what is really on the wire.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import { createInterface } from 'node:readline';
import { OFFPEAK } from './world.js';

export const HELLO = { protocolVersion: '2024-11-05', capabilities: {}, clientInfo: { name: 'test', version: '1' } };
export const steps = (...titles) => titles.map((title) => ({ title, description: `Do ${title}` }));

export class Mcp {
  #waiting = new Map();
  #sent = 0;
  notifications = [];

  static async start(t, world, env = {}) {
    const mcp = new Mcp();
    mcp.child = spawn(OFFPEAK, ['mcp'], { cwd: world.dir, env: { ...world.env, ...env }, stdio: ['pipe', 'pipe', 'ignore'] });
    mcp.closed = once(mcp.child, 'close');
    t.after(() => (mcp.child.kill(), mcp.closed));
    mcp.child.stdin.on('error', () => {});
    createInterface(mcp.child.stdout).on('line', (line) => {
      const message = JSON.parse(line);
      if (message.method) mcp.notifications.push(message);
      mcp.#waiting.get(message.id)?.(message);
    });
    mcp.hello = (await mcp.request('initialize', HELLO)).result;
    mcp.child.stdin.write('{"jsonrpc":"2.0","method":"notifications/initialized"}\n');
    return mcp;
  }

  /** Gives the whole reply, or `{ gone: true }` if the server ends first. */
  request(method, params) {
    const id = ++this.#sent;
    this.child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`);
    return Promise.race([new Promise((resolve) => this.#waiting.set(id, resolve)), this.closed.then(() => ({ gone: true }))]);
  }

  raw(name, args = {}) {
    return this.request('tools/call', { name, arguments: args });
  }

  async call(name, args) {
    const reply = await this.raw(name, args);
    assert.ok(reply.result && !reply.result.isError, `${name}: ${JSON.stringify(reply)}`);
    return JSON.parse(reply.result.content[0].text);
  }

  /** The message of a call that must be refused. */
  async refusal(name, args) {
    const reply = await this.raw(name, args);
    assert.equal(reply.result?.isError, true, `${name}: ${JSON.stringify(reply)}`);
    const [lead, message] = reply.result.content[0].text.split(/: (.*)/s);
    assert.equal(lead, 'Tool execution failed');
    return message;
  }

  /** The items under `key` on every page. */
  async all(name, args, key) {
    const items = [];
    for (let offset = 0; offset !== undefined; ) {
      const page = await this.call(name, { ...args, offset });
      items.push(...page[key]);
      offset = page.nextOffset;
    }
    return items;
  }
}

/** Serves `handle` on loopback until the test ends, and gives the URL. */
export async function listen(t, handle) {
  const server = http.createServer(handle);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
