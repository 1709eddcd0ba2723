// Worlds whose agent is the scripted stand-in, for trials that need hundreds of runs or an agent that misbehaves.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { OFFPEAK, World, read, write } from './world.js';

export async function standInWorld(t, turns, settings = {}) {
  const world = await World.create(t, { 'agent.permissions': 'full', 'quota.pacing': false });
  script(world, turns);
  await world.set({ 'agent.command': `"${OFFPEAK}" scripted-agent "${join(world.dir, 'script.json')}"`, ...settings });
  return world;
}

export function script(world, turns) {
  write(world.dir, { 'script.json': JSON.stringify({ usage: [10, 10], turns }) });
}

export const readIfThere = (...path) => (existsSync(join(...path)) ? read(...path) : '');

/** A command that adds a file, and notes in `journal` when it begins and ends. */
export const notedWork = (journal, seconds = 0) =>
  `echo in $$ >> "${journal}"; echo work > "$(mktemp workXXXXXXXX)"; sleep ${seconds}; echo out $$ >> "${journal}"`;

/** The runs in a journal during which another began. One that was killed has no end. */
export function overlaps(journal) {
  return read(journal).split('\n').filter((line, at, lines) => line.startsWith('out') && lines[at - 1] !== line.replace('out', 'in'));
}

/** The ids of the tasks that have a commit in `repo`, once for each commit. */
export const landed = (world, repo) => world.git(repo, 'log', '--format=%(trailers:key=Offpeak-Task,valueonly)').match(/task-\d+/g) ?? [];

/** The live processes that were started in this world. */
export function survivors(world) {
  const mark = `HOME=${world.home}`;
  if (!existsSync('/proc/self')) {
    return execFileSync('ps', ['-AEww', '-o', 'pid=,command='], { encoding: 'utf8' }).split('\n').filter((line) => line.includes(mark)).map((line) => parseInt(line));
  }
  return readdirSync('/proc').filter(Number).map(Number).filter((pid) => {
    try {
      return readFileSync(`/proc/${pid}/environ`).includes(mark);
    } catch {
      return false;
    }
  });
}

/** Calls the daemon's API, or its pull API, as the person. A `body` makes it a POST. */
export async function request(world, path, body) {
  world.token ??= (await world.ok('token')).trim();
  const headers = { authorization: `Bearer ${world.token}`, 'content-type': 'application/json' };
  const response = await fetch(world.url + path, { method: body ? 'POST' : 'GET', headers, body: body && JSON.stringify(body) });
  return { status: response.status, body: await response.json() };
}

export async function killHard(child) {
  child.kill('SIGKILL');
  await child.done;
}
