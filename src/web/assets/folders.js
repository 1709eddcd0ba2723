// The folder picker, a folder's check presets, and trying a check.
import { all, api, busy, make, on } from './api.js';

/** @type {(form: Element, name: string) => HTMLInputElement} */
const field = (form, name) => /** @type {HTMLInputElement} */ (form.querySelector(`[name=${name}]`));

/** @type {(dir: string) => Promise<any>} */
const describe = (dir) => api(`/folders?dir=${encodeURIComponent(dir)}`);

/** @type {(form: Element, name: string, value: string) => void} */
function fill(form, name, value) {
  field(form, name).value = value;
  field(form, name).dispatchEvent(new Event('input', { bubbles: true }));
}

/**
 * The folder for which each form's presets were last asked.
 * @type {WeakMap<Element, string>}
 */
const asked = new WeakMap();

export function watchFolders() {
  let timer = 0;
  on('input', '[name=dir]', () => (clearTimeout(timer), (timer = setTimeout(showPresets, 150))));
  on('toggle', 'details', showPresets);
  on('click', '[data-fill]', (chip) => fill(chip.form, chip.dataset.fill, chip.value));
  on('click', '[data-browse]', (button) => {
    if (button.ariaExpanded === 'true') return closePicker(button.form);
    busy(button, () => browse(button.form, field(button.form, 'dir').value).catch(() => browse(button.form, '')));
  });
  on('click', '[data-try]', (button) => busy(button, () => tryCheck(button.form)));
}

export function showPresets() {
  for (const box of all('.presets').filter((box) => !box.closest('details:not([open])'))) {
    const form = /** @type {Element} */ (box.closest('form'));
    const dir = field(form, 'dir').value;
    if (asked.get(form) === dir) continue;
    asked.set(form, dir);
    // The end of a path says more than its start.
    if (document.activeElement !== field(form, 'dir')) field(form, 'dir').scrollLeft = 1e4;
    const show = (/** @type {{ check?: string, presets?: string[] }} */ { check, presets }) => {
      if (asked.get(form) !== dir) return;
      field(form, 'check').placeholder = check ?? (presets && box.dataset.none) ?? '';
      const chip = (/** @type {string} */ preset) =>
        make('button', { type: 'button', className: 'chip', onclick: () => fill(form, 'check', preset) }, preset);
      box.replaceChildren(...(presets ?? []).map(chip));
    };
    // A path that is half typed does not exist yet.
    (dir ? describe(dir) : Promise.reject()).then(show, () => show({}));
  }
}

/** @type {(form: Element, dir: string) => Promise<void>} */
async function browse(form, dir) {
  const [info, [box], [toggle]] = [await describe(dir), all('.picker', form), all('[data-browse]', form)];
  const entry = (/** @type {string} */ label, /** @type {string} */ path) =>
    make('button', { type: 'button', className: 'quiet', onclick: () => busy(box, () => browse(form, path)) }, label);
  const inside = info.folders.map((/** @type {string} */ name) => entry(`${name}/`, `${info.dir}/${name}`));
  const choose = () => (fill(form, 'dir', info.dir), closePicker(form));
  const use = make('button', { type: 'button', className: info.is_repository ? 'primary' : '', onclick: choose }, box.dataset.done ?? '');
  const list = make('div', { className: 'entries' }, ...(info.parent ? [entry(`↑ ${box.dataset.up}`, info.parent)] : []), ...inside);
  box.replaceChildren(make('code', {}, info.dir), list, use);
  toggle.ariaExpanded = 'true';
  use.focus();
}

/** @type {(form: Element) => void} */
function closePicker(form) {
  all('.picker', form)[0].replaceChildren();
  Object.assign(all('[data-browse]', form)[0], { ariaExpanded: 'false' }).focus();
}

/** @type {(form: Element) => Promise<void>} */
async function tryCheck(form) {
  const [[box], dir] = [all('.trial', form), field(form, 'dir').value];
  box.replaceChildren();
  const run = await api('/checks', { dir, check: field(form, 'check').value || ((await describe(dir)).check ?? '') });
  const [tone, verdict] = run.exit_code === 0 ? ['good', box.dataset.passed] : ['bad', box.dataset.failed];
  box.append(make('p', { className: `badge ${tone}` }, verdict ?? ''), ...(run.output ? [make('pre', { tabIndex: 0 }, run.output)] : []));
}
