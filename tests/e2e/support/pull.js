// The pull API, called through the real curl.
import assert from 'node:assert/strict';
import { World } from './world.js';

/** Runs curl, and gives the status and the parsed body. */
export async function curl(world, ...args) {
  const { code, out, err } = await world.start('curl', ['-sS', '--noproxy', '*', '-w', '\n%{http_code}', ...args]).done;
  assert.equal(code, 0, err);
  return parse(out);
}

export function parse(out) {
  const at = out.lastIndexOf('\n');
  const text = out.slice(0, at);
  return { status: Number(out.slice(at + 1)), text, body: /^(\{|\[|null)/.test(text) ? JSON.parse(text) : undefined };
}

/** A world with a daemon. `get` calls a route as the skill teaches, and `ok` gives the body of a call that must succeed. */
export async function servedWorld(t, settings) {
  const world = await World.create(t, settings);
  const daemon = await world.serve();
  const get = (route, params = {}, ...flags) => {
    const data = Object.entries(params).flatMap(([name, value]) => ['--data-urlencode', `${name}=${value}`]);
    return curl(world, '-G', `${world.url}/tasks${route && '/'}${route}`, ...data, ...flags);
  };
  const ok = async (...args) => {
    const { status, text, body } = await get(...args);
    assert.equal(status, 200, text);
    return body;
  };
  return { world, daemon, get, ok, port: new URL(world.url).port };
}
