// Clients that cost less than the servers that they measure.
import { once } from 'node:events';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { OFFPEAK } from './tools.js';

/** @typedef {{ status: number, body: Buffer }} Reply */

/** The reply in `bytes`, once all of it is there. @type {(bytes: Buffer) => Reply | undefined} */
function parse(bytes) {
  let at = bytes.indexOf('\r\n\r\n') + 4;
  if (at < 4) return;
  const head = bytes.toString('latin1', 0, at);
  const [status, length] = [Number(head.slice(9, 12)), /^content-length: *(\d+)/im.exec(head)];
  if (length) return bytes.length < at + Number(length[1]) ? undefined : { status, body: bytes.subarray(at) };
  if (bytes.toString('latin1', bytes.length - 7) !== '\r\n0\r\n\r\n') return;
  for (const parts = []; ; ) {
    const start = bytes.indexOf('\r\n', at) + 2;
    const size = parseInt(bytes.toString('latin1', at, start), 16);
    if (!size) return { status, body: Buffer.concat(parts) };
    parts.push(bytes.subarray(start, start + size));
    at = start + size + 2;
  }
}

/** One keep-alive connection to a local server. @param {number} port */
export function connection(port, headers = '') {
  const socket = connect({ host: '127.0.0.1', port, noDelay: true }).unref();
  /** @type {Buffer | undefined} */
  let received;
  /** @type {(reply: Reply) => void} */
  let answer;
  socket.on('error', () => answer({ status: 0, body: Buffer.from('null') }));
  socket.on('data', (chunk) => {
    received = received ? Buffer.concat([received, chunk]) : chunk;
    const reply = parse(received);
    if (reply) (received = undefined), socket.unref(), answer(reply);
  });
  /** @type {(path: string, json?: object) => Promise<Reply>} */
  const send = (path, json) =>
    new Promise((resolve) => {
      answer = resolve;
      const body = json ? JSON.stringify(json) : '';
      const typed = json ? `Content-Type: application/json\r\nContent-Length: ${Buffer.byteLength(body)}\r\n` : '';
      socket.ref().write(`${json ? 'POST' : 'GET'} ${path} HTTP/1.1\r\nHost: 127.0.0.1\r\n${headers}${typed}\r\n${body}`);
    });
  /** @type {typeof send} */
  const ok = async (path, json) => {
    const reply = await send(path, json);
    if (reply.status !== 200) throw new Error(`${path}: ${reply.status} ${reply.body}`);
    return reply;
  };
  /** @type {(path: string, json?: object) => Promise<any>} */
  const json = async (path, body) => JSON.parse(String((await ok(path, body)).body));
  return { send, ok, json, close: () => socket.destroy() };
}

/** An MCP session over stdio, with the handshake done. @param {import('./tools.js').Home} home */
export async function mcpSession(home) {
  const child = home.start(OFFPEAK, ['mcp']);
  const lines = createInterface(child.stdout);
  let id = 0;
  /** @type {(method: string, params: object) => Promise<string>} */
  const request = async (method, params) => {
    child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: ++id, method, params })}\n`);
    const [line] = await once(lines, 'line');
    if (/^.{0,40}"error"|"isError":true/.test(line)) throw new Error(line);
    return line;
  };
  await request('initialize', { protocolVersion: '2024-11-05', capabilities: {}, clientInfo: { name: 'bench', version: '1' } });
  child.stdin.write('{"jsonrpc":"2.0","method":"notifications/initialized"}\n');
  /** @type {(name: string, args?: object) => Promise<string>} */
  const call = (name, args = {}) => request('tools/call', { name, arguments: args });
  return { child, request, call };
}

/** What a tool answered. @type {(line: string) => any} */
export const resultOf = (line) => JSON.parse(JSON.parse(line).result.content[0].text);
