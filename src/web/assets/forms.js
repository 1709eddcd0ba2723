// Sends buttons and forms to the JSON API.
//
// data-post      the API path; {field} is replaced by that field's value
// data-with      JSON to send along
// data-changed   send only the fields that were edited
// data-settings  send the edited fields as changes of settings
// data-at-once   send as soon as a field changes
// data-pinned    keep the first data-with, whatever updates bring, until one attempt has been made
// data-confirm   a question to ask first
// data-then      where to go afterwards; {key} is replaced from the answer
import { all, api, busy, byId, make, on, toast } from './api.js';
import { clearDraft, fieldsOf, isEdited } from './drafts.js';
import { refresh } from './live.js';

const DOUBLE_CLICK_MS = 500;

export function watchForms() {
  // By the second click of a double click, another card may have slid under the pointer.
  on('click', 'button[data-post], form[data-post] button', (button, event) => {
    if (event.detail > 1 && !button.dataset.with?.includes('"move"')) event.preventDefault();
    else if (button.dataset.post) send(button, async () => ({}));
  });
  on('submit', 'form[data-post]', (form, event) => {
    event.preventDefault();
    send(form, () => read(form));
  });
  on('change', 'form[data-at-once]', (form) => form.requestSubmit());
  on('keydown', 'input, textarea', (field, event) => {
    if (event.key !== 'Enter') return;
    // The Enter that confirms a conversion; Safari gives it as keyCode 229, after the composition has ended.
    if (event.isComposing || event.keyCode === 229) {
      if (!event.isComposing && field.matches('input')) event.preventDefault();
    } else if (event.metaKey || event.ctrlKey) {
      event.preventDefault();
      field.form?.requestSubmit();
    } else if (field.matches('input:not([type=file])') && field.form?.querySelector('textarea')) {
      // In a long form, a stray Enter should not send it half filled in.
      event.preventDefault();
    }
  });
  on('click', '[data-pair]', (button) => busy(button, showPairingCode));
  on('click', 'body', (_, { target }) => {
    for (const menu of all('details.menu[open]')) if (!menu.querySelector('summary')?.contains(target)) setTimeout(() => menu.removeAttribute('open'));
  });
}

/** @type {(template: string, values: any) => string} */
const filled = (template, values) => template.replace(/\{(\w+)\}/g, (_, key) => encodeURIComponent(values[key]));

/** @type {(source: HTMLElement, fields: () => Promise<object>) => void} */
function send(source, fields) {
  const { post = '', with: fixed = '{}', confirm: question, then } = source.dataset;
  if (question && !confirm(question)) return;
  ignoreClicksBriefly();
  busy(source, async () => {
    const body = { ...(await fields()), ...JSON.parse(fixed) };
    const typed = () => (source instanceof HTMLFormElement ? fieldsOf(source).map((field) => field.value).join() : '');
    const sent = typed();
    const answer = await api(filled(post, body), body).finally(() => (source.dataset.with = source.dataset.latest ?? fixed));
    // What was typed while the request was under way has not been sent.
    if (source instanceof HTMLFormElement && typed() === sent) clearDraft(source);
    if (then) return location.assign(filled(then, answer));
    const news = answer.message ?? answer.reason;
    if (news) toast(news);
    await refresh();
  });
}

/** Not every second tap is counted as a double click. */
function ignoreClicksBriefly() {
  document.documentElement.classList.add('settling');
  setTimeout(() => document.documentElement.classList.remove('settling'), DOUBLE_CLICK_MS);
}

/** @type {(form: HTMLFormElement) => Promise<object>} */
async function read(form) {
  const onlyEdited = 'changed' in form.dataset || 'settings' in form.dataset;
  /** @type {Record<string, unknown>} */
  const values = {};
  for (const field of fieldsOf(form).filter((field) => !onlyEdited || isEdited(field))) values[field.name] = await valueOf(field, form);
  return 'settings' in form.dataset ? { changes: Object.entries(values).map(([key, value]) => ({ key, value: String(value) })) } : values;
}

/** @type {(field: import('./drafts.js').Field, form: HTMLFormElement) => Promise<unknown>} */
async function valueOf(field, form) {
  if ('list' in field.dataset) return all('[data-list]:checked', form).map((box) => Number(box.getAttribute('value')));
  if (field.type === 'checkbox') return field.checked;
  if (field.closest('[data-ids]')) return field.value.split(/[\s,、，]+/).filter(Boolean);
  if (field.type !== 'file') return field.value;
  const files = await Promise.all([...(field.files ?? [])].map(async (file) => [file.name, await textOf(file)]));
  return field.multiple ? files : files[0][1];
}

/**
 * UTF-8, or what the file's byte-order mark says. Anything else would arrive garbled, so it is refused.
 * @type {(file: File) => Promise<string>}
 */
async function textOf(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  try {
    return new TextDecoder({ 0xff: 'utf-16le', 0xfe: 'utf-16be' }[bytes[0]] ?? 'utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file.name}: ${byId('toasts').dataset.notText}`);
  }
}

async function showPairingCode() {
  const { url, qr_svg } = await api('/pairings', { phone: true });
  const [box, picture] = [byId('qr'), new DOMParser().parseFromString(qr_svg, 'image/svg+xml').documentElement];
  picture.ariaHidden = 'true';
  box.replaceChildren(picture, make('p', { className: 'muted' }, box.dataset.label ?? '', ': ', make('code', {}, url)));
}
