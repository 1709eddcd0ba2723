// A scripted stand-in for Anthropic's API, on loopback. It is also the CLI's proxy, so nothing can leave the machine.
//
// A turn is { text, tool, input, status, message, usage, limits, wait }, or a function of the request that returns one.
// `usage` updates the windows before the answer, and `wait` is a promise to await first. `limits` overrides the
// `anthropic-ratelimit-unified-` headers of that answer, and `limits: null` leaves them all out.
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { join } from 'node:path';

const WINDOWS = { five_hour: '5h', seven_day: '7d' };
const ERRORS = { 400: 'invalid_request_error', 401: 'authentication_error', 404: 'not_found_error', 429: 'rate_limit_error' };

export const bash = (command) => ({ tool: 'Bash', input: { command } });
export const say = (text) => ({ text });
export const structured = (input) => ({ tool: 'StructuredOutput', input });
export const tool = (name, input) => ({ tool: name, input });
/** A turn that never comes, so that the agent stays in mid-task. */
export const stall = () => ({ wait: new Promise(() => {}) });
/** What the tools of an author's request gave back, in order. */
export const toolResults = ({ body }) =>
  body.messages
    .flatMap(({ content }) => (Array.isArray(content) ? content : []))
    .filter((block) => block.type === 'tool_result')
    .map(({ content }) => (typeof content === 'string' ? content : JSON.stringify(content)));
export const now = () => Math.floor(Date.now() / 1000);

export class MockApi {
  /** The author's turns, in order. */
  turns = [];
  /** Turns for reviews, surveys and plans. With none left, the answer is a clean review. */
  answers = [];
  /** Percent; also `rejected` (a window's name) and `overage`. */
  usage = { five_hour: 12, seven_day: 20 };
  resets = { five_hour: now() + 3 * 3600, seven_day: now() + 3 * 86400 };
  /** Set to make the usage endpoint fail. */
  usageStatus = 200;
  /** Every model request: { role, body, text, headers }. */
  requests = [];
  probes = 0;
  /** Overrides fields of the usage endpoint's answer. */
  usageFields = {};
  /** Overrides the usage headers of every answer. */
  limits = {};
  /** A function of the request that may return a turn for it, whatever its role and the script. */
  intercept = () => undefined;

  static async start(dir) {
    const mock = new MockApi();
    const [key, cert] = [join(dir, 'key.pem'), join(dir, 'cert.pem')];
    const subject = ['-subj', '/CN=api.anthropic.com', '-addext', 'subjectAltName=DNS:api.anthropic.com'];
    const newKey = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1', '-nodes', '-keyout', key];
    execFileSync('openssl', ['req', '-x509', ...newKey, '-out', cert, ...subject], { stdio: 'ignore' });
    const handle = (request, response) => mock.#handle(request, response).catch(() => response.destroy());
    mock.tunnel = https.createServer({ key: readFileSync(key), cert: readFileSync(cert) }, handle);
    mock.server = http.createServer(handle).on('connect', (request, socket) => {
      socket.on('error', () => {}).unref();
      if (request.url !== 'api.anthropic.com:443') return socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      mock.tunnel.emit('connection', socket);
    });
    await once(mock.server.listen(0, '127.0.0.1'), 'listening');
    return Object.assign(mock, { cert, url: `http://127.0.0.1:${mock.server.address().port}` });
  }

  close() {
    this.server.close().closeAllConnections();
  }

  /** The requests of one role: author, reader (reviews, surveys, plans) or ping. */
  of(role) {
    return this.requests.filter((request) => request.role === role);
  }

  async #handle(request, response) {
    const reply = (status, body, headers = {}) =>
      response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
    const text = Buffer.concat(await request.toArray()).toString();
    const path = request.url.split('?')[0];
    if (path === '/api/oauth/usage') return this.probes++, reply(this.usageStatus, this.#usageBody());
    if (path === '/v1/messages/count_tokens') return reply(200, { input_tokens: 100 });
    if (path !== '/v1/messages') return reply(404, {});

    const body = JSON.parse(text);
    const tools = (body.tools ?? []).map((tool) => tool.name);
    const role = tools.includes('StructuredOutput') ? 'reader' : tools.length ? 'author' : 'ping';
    const seen = { role, body, text, tools, headers: request.headers };
    this.requests.push(seen);
    const scripted = this.intercept(seen) ?? {
      author: () => this.turns.shift() ?? { status: 400 },
      reader: () => this.answers.shift() ?? structured({ findings: [] }),
      ping: () => say('ok'),
    }[role]();
    const turn = typeof scripted === 'function' ? await scripted(seen) : scripted;
    await turn.wait;
    Object.assign(this.usage, turn.usage);
    if (turn.status) {
      const error = { type: ERRORS[turn.status] ?? 'api_error', message: turn.message ?? 'scripted error' };
      return reply(turn.status, { type: 'error', error }, this.#usageHeaders(turn));
    }
    response.writeHead(200, { 'content-type': 'text/event-stream', ...this.#usageHeaders(turn) }).end(events(turn, body.model));
  }

  #usageHeaders({ limits }) {
    if (limits === null) return {};
    const { rejected, overage } = this.usage;
    const claim = rejected ?? 'five_hour';
    const fields = {
      status: rejected ? 'rejected' : 'allowed',
      'representative-claim': claim,
      reset: this.resets[claim],
      'overage-status': overage ? 'allowed' : 'rejected',
    };
    for (const [name, short] of Object.entries(WINDOWS)) {
      fields[`${short}-utilization`] = this.usage[name] / 100;
      fields[`${short}-reset`] = this.resets[name];
      fields[`${short}-status`] = rejected === name ? 'rejected' : 'allowed';
    }
    Object.assign(fields, this.limits, limits);
    return Object.fromEntries(Object.entries(fields).map(([key, value]) => [`anthropic-ratelimit-unified-${key}`, value]));
  }

  #usageBody() {
    const extra = { is_enabled: Boolean(this.usage.overage), monthly_limit: null, used_credits: null, utilization: null };
    const body = { limits: [], extra_usage: extra };
    for (const [name, kind, group] of [['five_hour', 'session', 'session'], ['seven_day', 'weekly_all', 'weekly']]) {
      const resets_at = new Date(this.resets[name] * 1000).toISOString();
      body[name] = { utilization: this.usage[name], resets_at };
      body.limits.push({ kind, group, percent: this.usage[name], resets_at, scope: null, severity: 'normal', is_active: true });
    }
    return { ...body, ...this.usageFields };
  }
}

function events(turn, model) {
  const id = (prefix) => prefix + randomUUID().replaceAll('-', '').slice(0, 24);
  const blocks = [
    turn.text !== undefined && [{ type: 'text', text: '' }, { type: 'text_delta', text: turn.text }],
    turn.tool && [
      { type: 'tool_use', id: id('toolu_'), name: turn.tool, input: {} },
      { type: 'input_json_delta', partial_json: JSON.stringify(turn.input ?? {}) },
    ],
  ].filter(Boolean);
  const usage = { input_tokens: 1000, output_tokens: 200 };
  return [
    { type: 'message_start', message: { id: id('msg_'), type: 'message', role: 'assistant', model, content: [], usage } },
    ...blocks.flatMap(([content_block, delta], index) => [
      { type: 'content_block_start', index, content_block },
      { type: 'content_block_delta', index, delta },
      { type: 'content_block_stop', index },
    ]),
    { type: 'message_delta', usage, delta: { stop_reason: turn.tool ? 'tool_use' : 'end_turn', stop_sequence: null } },
    { type: 'message_stop' },
  ]
    .map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`)
    .join('');
}
