// Runs the named parts of the benchmark, or all of them. `scripts/bench` sets everything up first.
import { cpus } from 'node:os';
import { cleanUp } from './tools.js';

const PARTS = ['doors', 'pull', 'mcp', 'pueue', 'runner', 'machines'];
const asked = process.argv.slice(2);

console.log(`${cpus().length} cores of ${cpus()[0].model}, Node ${process.version}`);
for (const part of asked.length ? asked : PARTS) {
  if (!PARTS.includes(part)) throw new Error(`${part} is not one of: ${PARTS.join(', ')}`);
  try {
    await (await import(`./${part}.js`)).measure();
  } finally {
    await cleanUp();
  }
}
