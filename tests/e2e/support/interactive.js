// The real Claude Code as a person starts it, outside the queue.
import assert from 'node:assert/strict';
import { CLAUDE } from './world.js';

export async function runClaude(world, cwd, prompt, ...flags) {
  const { code, out, err } = await world.start(CLAUDE, ['-p', '--output-format', 'json', ...flags], { cwd, input: prompt }).done;
  assert.equal(code, 0, out + err);
  return JSON.parse(out);
}

/** What the tools have answered so far, as the model sees it in `request`. */
export function toolResults(request) {
  const blocks = request.body.messages.flatMap(({ content }) => (Array.isArray(content) ? content : []));
  const text = ({ content }) => (typeof content === 'string' ? content : content[0].text);
  return blocks.filter((block) => block.type === 'tool_result').map((block) => text(block).split('\n\n<system-reminder>')[0]);
}
