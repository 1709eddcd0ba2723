// What is fetched only when it is in view: logs, diffs and doctor's findings. Also enlarging them.
import { all, api, on } from './api.js';

const FIRST_BYTES = 32_000;
/** Older parts leave the page; the plain text keeps them. */
const MAX_PARTS = 400;

/**
 * How far each log has been read.
 * @type {WeakMap<HTMLElement, { offset: number, reading: boolean, again: boolean }>}
 */
const logs = new WeakMap();
/** @type {WeakSet<HTMLElement>} */
const fetched = new WeakSet();

export function watchPanes() {
  on('toggle', 'details', fillPanes);
  on('click', '[data-enlarge]', (button) => enlarge(button, button.ariaPressed !== 'true'));
  on('keydown', 'body', (_, event) => {
    if (event.key !== 'Escape' || event.isComposing) return;
    all('[data-enlarge][aria-pressed=true]').forEach((button) => enlarge(button, false));
    all('details.menu[open]').forEach((menu) => menu.removeAttribute('open'));
  });
  const openTarget = () => document.getElementById(location.hash.slice(1))?.closest('details')?.setAttribute('open', '');
  addEventListener('hashchange', openTarget);
  openTarget();
}

/** @type {(button: HTMLElement, large: boolean) => void} */
function enlarge(button, large) {
  button.ariaPressed = String(large);
  button.closest('.pane')?.classList.toggle('large', large);
}

export function fillPanes() {
  const inView = (/** @type {string} */ selector) => all(selector).filter((pane) => !pane.closest('details:not([open])'));
  inView('[data-log]').forEach(follow);
  for (const pane of inView('[data-fragment]').filter((pane) => !fetched.has(pane))) {
    fetched.add(pane);
    load(pane).catch(() => fetched.delete(pane));
  }
}

/** @type {(pane: HTMLElement) => Promise<void>} */
async function load(pane) {
  const response = await fetch(pane.dataset.fragment ?? '');
  if (!response.ok) throw new Error(response.statusText);
  pane.replaceChildren(...new DOMParser().parseFromString(await response.text(), 'text/html').body.childNodes);
}

/**
 * Appends what is new. The view follows the end only while the person is at the end.
 * @type {(pane: HTMLElement) => Promise<void>}
 */
async function follow(pane) {
  const log = logs.get(pane) ?? { offset: -FIRST_BYTES, reading: false, again: false };
  logs.set(pane, Object.assign(log, { again: true }));
  if (log.reading) return;
  log.reading = true;
  const box = /** @type {HTMLElement} */ (pane.parentElement);
  while (log.again) {
    log.again = false;
    const part = await api(`/tasks/${pane.dataset.log}/log?offset=${log.offset}`).catch(() => null);
    if (!part?.text) continue;
    const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
    const skipped = part.start > Math.max(log.offset, 0);
    pane.append(`${skipped ? '…\n' : ''}${part.text.slice(-4 * FIRST_BYTES)}`);
    // A log that grows faster than anyone reads is followed from its end.
    log.offset = part.text.length > 4 * FIRST_BYTES ? -FIRST_BYTES : part.end;
    log.again = log.offset > 0 || log.again;
    while (atEnd && pane.childNodes.length > MAX_PARTS) pane.firstChild?.remove();
    if (atEnd) box.scrollTop = box.scrollHeight;
  }
  log.reading = false;
}
