// Real Chromium, driven by Playwright.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { OFFPEAK, ROOT, write } from './world.js';

export const PHONE = { viewport: { width: 375, height: 740 }, isMobile: true, hasTouch: true };

function browserPath() {
  const folders = [...process.env.PATH.split(':'), '/Applications/Google Chrome.app/Contents/MacOS'];
  const names = ['chromium', 'google-chrome', 'Google Chrome'];
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
}

/** Opens the world's pairing link. The test fails if the page logs an error or breaks its own security policy. */
export async function openPage(t, world, options = {}) {
  const browser = await chromium.launch({ executablePath: browserPath() });
  const page = await (await browser.newContext({ locale: 'en-US', ...options })).newPage();
  const problems = [];
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('console', (message) => /Content Security Policy/.test(message.text()) && problems.push(message.text()));
  page.on('request', (request) => request.url().startsWith(world.url) || problems.push(`fetched ${request.url()}`));
  page.setDefaultTimeout(Number(process.env.PAGE_TIMEOUT_MS ?? 60_000));
  t.after(async () => {
    await browser.close();
    assert.deepEqual(problems, []);
  });
  await page.goto(world.link);
  await page.locator('#gate').waitFor();
  return page;
}

/** Swaps the real Claude Code for the scripted stand-in, where the agent is beside the point. */
export async function useScript(world, script) {
  write(world.dir, { 'script.json': JSON.stringify({ usage: [10, 20], ...script }) });
  await world.set({ 'agent.command': `"${OFFPEAK}" scripted-agent ${join(world.dir, 'script.json')}`, 'agent.permissions': 'full' });
}

export async function assertAccessible(page) {
  await page.evaluate(readFileSync(join(ROOT, 'node_modules/axe-core/axe.min.js'), 'utf8'));
  const { violations } = await page.evaluate(() => globalThis.axe.run());
  const serious = violations.filter(({ impact }) => impact === 'serious' || impact === 'critical');
  assert.deepEqual(serious.map(({ id, nodes }) => `${page.url()} ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`), []);
}
