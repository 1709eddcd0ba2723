// Talking to offpeak, and telling the person how it went.

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(selector: string, within?: ParentNode) => HTMLElement[]} */
export const all = (selector, within = document) => /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);

/**
 * Makes an element whose text stays text.
 * @type {(tag: string, properties?: object, ...children: (Node | string)[]) => HTMLElement}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * Handles an event on whatever matches `selector`, now or later.
 * @type {(type: string, selector: string, handle: (element: any, event: any) => unknown) => void}
 */
export function on(type, selector, handle) {
  const listener = (/** @type {Event} */ event) => {
    const element = event.target instanceof Element && event.target.closest(selector);
    if (element) handle(element, event);
  };
  // Capturing, because `toggle` does not bubble.
  document.addEventListener(type, listener, true);
}

/**
 * Throws an Error whose message is fit to show.
 * @type {(url: string, body?: object) => Promise<any>}
 */
async function request(url, body) {
  const headers = { 'content-type': 'application/json', 'x-offpeak-key': localStorage.getItem('key') ?? '' };
  const unreachable = () => Promise.reject(new Error(byId('toasts').dataset.unsent));
  const response = await fetch(url, body && { method: 'POST', headers, body: JSON.stringify(body) }).catch(unreachable);
  const answer = await response.json().catch(unreachable);
  if (!response.ok) throw new Error([answer.error, answer.hint].filter(Boolean).join(' '));
  return answer;
}

/** @type {(path: string, body?: object) => Promise<any>} */
export const api = (path, body) => request(`/api/v1${path}`, body);

/**
 * Good news fades. An error stays until it is closed, or something else is tried.
 * @type {(news: string | Error) => void}
 */
export function toast(news) {
  const box = byId('toasts');
  const failed = news instanceof Error;
  const close = make('button', { className: 'quiet', ariaLabel: box.dataset.close, onclick: () => note.remove() }, '×');
  const note = make('p', { className: failed ? 'toast bad' : 'toast' }, make('span', {}, failed ? news.message : news), close);
  box.replaceChildren(note);
  if (!failed) setTimeout(() => note.remove(), 4000 + 40 * news.length);
}

/**
 * Runs `work` with `element` marked busy, and shows any error.
 * @type {(element: HTMLElement, work: () => Promise<unknown>) => Promise<void>}
 */
export async function busy(element, work) {
  if (element.ariaBusy) return;
  element.ariaBusy = 'true';
  byId('toasts').replaceChildren();
  await work().catch(toast);
  element.ariaBusy = null;
}

/** Spends the code in the link, and goes on to the page. */
export async function pair() {
  try {
    localStorage.setItem('key', (await request('/pair', { code: location.hash.slice(1) })).key);
  } catch (error) {
    // A used link in a browser that is paired already is as good as a bookmark.
    const paired = localStorage.getItem('key') && (await fetch('/api/v1/notices')).ok;
    if (!paired) return void (byId('outcome').textContent = /** @type {Error} */ (error).message);
  }
  location.replace('/');
}
