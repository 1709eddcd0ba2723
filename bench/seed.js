// Fills a store with varied tasks: mostly history, some waiting, some for workers, some in projects.
import { closeSync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';

const WORDS = `fix add remove rename refactor test document the a flaky slow login cache export parser date invoice search
  button page error when after before because user admin report queue index migration upgrade timeout retry layout
  請求書 画面 検索 修正 テスト 追加 遅い 確認 日付`.split(/\s+/);

/** Writes an export of `size` tasks and returns its path. @type {(home: import('./tools.js').Home, size: number, root: string) => string} */
export function writeExport(home, size, root) {
  let state = size;
  const random = (/** @type {number} */ below) => (state = (state * 48271) % 2147483647) % below;
  const word = () => (random(12) ? WORDS[random(WORDS.length)] : random(1e9).toString(36));
  const words = (/** @type {number} */ count) => Array.from({ length: count }, word).join(' ');
  const [now, projects] = [Math.floor(Date.now() / 1000), Math.ceil(size / 1000)];
  const path = join(home.dir, 'seed.json');
  const file = openSync(path, 'w');
  const plans = Array.from({ length: projects }, (_, at) => ({ id: at + 1, prompt: words(8), plan: words(40), auto_approve: true }));
  writeSync(file, `{"offpeak":1,"projects":${JSON.stringify(plans)},"tasks":[`);
  for (let id = 1; id <= size; id++) {
    const [kind, at] = [id % 10, now - (size - id) * 60];
    const ended = kind < 6 || (kind > 6 && id < size / 2);
    const run = { exit_code: 0, output: words(20), seconds: 9 };
    const evidence = { change: { file_count: 1, added: 9, removed: 2, files: [{ path: 'src/a.rs', lines: [9, 2] }] }, check: run, review: [] };
    const progress = ended ? { step: 'landing', evidence, spent: { dollars: 0.4, seconds: 300 } } : {};
    const task = {
      ...{ id, title: words(3 + random(5)), prompt: words(random(20) ? 10 + random(50) : 400), position: id, created_at: at, updated_at: at },
      ...(ended ? { state: 'done', started_at: at, ended_at: at, details: words(15) } : { state: 'queued' }),
      ...(kind < 7 && { place: { root }, job: { check: 'true', branch: 'main', progress } }),
      ...(kind === 9 && { project: Math.ceil(id / 1000) }),
    };
    writeSync(file, (id > 1 ? ',' : '') + JSON.stringify(task));
  }
  const lines = (/** @type {string} */ sign) => Array.from({ length: 2000 }, () => `${sign}${words(8)}\n`).join('');
  const diff = `diff --git a/src/a.rs b/src/a.rs\n--- a/src/a.rs\n+++ b/src/a.rs\n@@ -0,0 +1,2000 @@\n${lines('+')}`;
  const logs = Array.from({ length: 10 }, () => [1, lines('  ')]);
  writeSync(file, `],"diffs":${JSON.stringify([[1, diff]])},"logs":${JSON.stringify(logs)}}`);
  closeSync(file);
  return path;
}
