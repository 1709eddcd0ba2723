// Keeps the page current, and keeps the person informed when they are looking elsewhere.
import { all, api, byId, on } from './api.js';
import { patch, remember } from './patch.js';

/** Browsers allow six connections to a host, so only a visible tab holds a stream; a hidden one asks this often. */
const HIDDEN_POLL_MS = 15_000;
/** The server speaks every 20 seconds at least. */
const SILENCE_MS = 45_000;

/** @type {EventSource | undefined} */
let stream;
/** @type {Node | null} */
let composing = null;
/** @type {number | undefined} */
let timer;
let title = document.title;
let afterPatch = () => {};
let [running, again] = [false, false];
let finishedUnseen = 0;

/** @type {(updated: () => void) => void} */
export function goLive(updated) {
  remember(document.body);
  afterPatch = () => (updated(), offerNotifications());
  afterPatch();
  on('compositionstart', '*', (field) => (composing = field));
  for (const type of ['compositionend', 'focusout']) {
    on(type, 'input, textarea', (_, event) => {
      const wasHeld = composing || event.type === 'focusout';
      composing = null;
      // After the click that took the focus has landed.
      if (wasHeld) setTimeout(refresh, 250);
    });
  }
  on('click', '[data-notify]', () => Notification.requestPermission().then(offerNotifications));
  document.addEventListener('visibilitychange', connect);
  addEventListener('focus', showTitle);
  connect();
}

function connect() {
  stream?.close();
  clearTimeout(timer);
  if (document.hidden) {
    timer = setTimeout(() => notice().catch(() => {}).then(connect), HIDDEN_POLL_MS);
    return;
  }
  const watch = (/** @type {number} */ patience) => (clearTimeout(timer), (timer = setTimeout(connect, patience)));
  stream = new EventSource('/api/v1/events');
  stream.onmessage = () => (watch(SILENCE_MS), refresh());
  stream.onerror = () => (watch(1000), refresh());
  watch(SILENCE_MS);
}

/** Fetches the page again and patches it in. Calls that come meanwhile become one more round. */
export async function refresh() {
  again = true;
  if (running) return;
  running = true;
  while (again) {
    again = false;
    byId('offline').hidden = await update().then(() => true, () => false);
  }
  running = false;
}

async function update() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(20_000) });
  const next = new DOMParser().parseFromString(await response.text(), 'text/html');
  // A proxy's error page, or a store that is away: what is on screen is the best that there is.
  if (!next.body.dataset.mode || response.status >= 500) throw new Error('not our page');
  const script = (/** @type {Document} */ page) => page.querySelector('script')?.getAttribute('src');
  if (response.status === 401 || script(next) !== script(document)) return location.reload();

  // Not every browser keeps the view steady when things above it change.
  const focused = document.activeElement?.matches('textarea, input') ? document.activeElement : null;
  const top = focused?.getBoundingClientRect().top ?? 0;
  const section = document.activeElement?.closest('section[id]');
  patch(document.body, next.body, composing);
  if (focused?.isConnected && top > 0 && top < innerHeight) scrollBy(0, focused.getBoundingClientRect().top - top);
  // The button that was pressed has gone with its card; the keyboard goes on from nearby.
  if (section && document.activeElement === document.body) {
    Object.assign(section.isConnected ? /** @type {HTMLElement} */ (section) : byId('main'), { tabIndex: -1 }).focus({ preventScroll: true });
  }
  title = next.title;
  afterPatch();
  await notice();
}

/** Takes in what has happened since this browser last heard, for the title and for notifications. */
async function notice() {
  const after = sessionStorage.getItem('heard');
  const { notices, resume, needs_you } = await api(after === null ? '/notices' : `/notices?after=${after}`);
  sessionStorage.setItem('heard', resume);
  title = title.replace(/^(\(\d+\) )?/, needs_you ? `(${needs_you}) ` : '');
  if (!isSeen()) {
    for (const { id, kind, task, title: about, message } of notices) {
      if (kind === 'done') finishedUnseen++;
      notify(about ? `${task}: ${about}` : 'offpeak', { body: message, tag: `offpeak-${id}` }, task ? `/task/${task}` : '/');
    }
  }
  showTitle();
}

const isSeen = () => !document.hidden && document.hasFocus();

function showTitle() {
  if (isSeen()) finishedUnseen = 0;
  document.title = `${finishedUnseen ? `✓${finishedUnseen} ` : ''}${title}`;
}

/** @type {(heading: string, options: NotificationOptions, url: string) => void} */
function notify(heading, options, url) {
  if (globalThis.Notification?.permission !== 'granted') return;
  try {
    new Notification(heading, options).onclick = () => (focus(), location.assign(url));
  } catch {
    // Phones grant the permission and refuse the constructor; ntfy is for them.
  }
}

function offerNotifications() {
  for (const offer of all('[data-notify]')) offer.hidden = globalThis.Notification?.permission !== 'default';
}
