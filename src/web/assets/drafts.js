// What is typed into a form with an id survives a reload, until it is sent.
import { all, on } from './api.js';

/** @typedef {HTMLInputElement & { options?: HTMLOptionsCollection }} Field */

/** @type {(form: HTMLFormElement) => Field[]} */
export const fieldsOf = (form) => /** @type {Field[]} */ (all('input[name], textarea[name], select[name]', form));

/** @type {(field: Field) => boolean} */
export const isEdited = (field) => (field.type === 'checkbox' ? field.checked : field.value) !== savedValue(field);

/** @type {(form: HTMLFormElement) => string} */
const keyOf = (form) => `draft:${form.getAttribute('id')}`;

/** @type {(field: Field) => string} */
const nameOf = (field) => (field.type === 'checkbox' ? `${field.name}=${field.value}` : field.name);

/**
 * The value that the server gave the field.
 * @type {(field: Field) => string | boolean}
 */
function savedValue(field) {
  if (field.type === 'checkbox') return field.defaultChecked;
  if (!field.options) return field.defaultValue;
  return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value;
}

/** @type {(field: Field, value: string | boolean) => unknown} */
const fill = (field, value) => Object.assign(field, { [field.type === 'checkbox' ? 'checked' : 'value']: value });

/**
 * The saved value of each setting when the page last looked.
 * @type {WeakMap<Field, string | boolean>}
 */
const lastSaved = new WeakMap();

/** @type {WeakSet<HTMLFormElement>} */
const restored = new WeakSet();

export function watchDrafts() {
  on('input', 'form[id]', (form) => {
    // A URL in the settings may hold a password.
    const edited = fieldsOf(form).filter((field) => isEdited(field) && field.type !== 'file' && !/_url$|^notify\./.test(field.name));
    const draft = edited.map((field) => [nameOf(field), { value: field.type === 'checkbox' ? field.checked : field.value, saved: savedValue(field) }]);
    if (draft.length) localStorage.setItem(keyOf(form), JSON.stringify(Object.fromEntries(draft)));
    else localStorage.removeItem(keyOf(form));
    showCount(form);
  });
}

/** @type {(form: HTMLFormElement) => void} */
export function clearDraft(form) {
  localStorage.removeItem(keyOf(form));
  form.reset();
  showCount(form);
}

/** An unsaved edit of a setting gives way once that setting has been changed elsewhere, or it would overwrite it. */
export function dropOutdatedEdits() {
  for (const field of /** @type {HTMLFormElement[]} */ (all('form[data-settings]')).flatMap(fieldsOf)) {
    const saved = savedValue(field);
    if (lastSaved.has(field) && lastSaved.get(field) !== saved) fill(field, saved);
    lastSaved.set(field, saved);
  }
}

export function restoreDrafts() {
  for (const form of /** @type {HTMLFormElement[]} */ (all('form[id]')).filter((form) => !restored.has(form))) {
    restored.add(form);
    const draft = JSON.parse(localStorage.getItem(keyOf(form)) ?? '{}');
    for (const field of fieldsOf(form).filter((field) => nameOf(field) in draft)) {
      const { value, saved } = draft[nameOf(field)];
      if (value === undefined || ('settings' in form.dataset && saved !== savedValue(field))) continue;
      fill(field, value);
      field.closest('details')?.setAttribute('open', '');
    }
    showCount(form);
  }
}

/** @type {(form: HTMLFormElement) => void} */
function showCount(form) {
  const count = all('[data-list]:checked', form).length;
  // An instruction with nothing ticked is a fix too.
  const isBlank = !fieldsOf(form).some(isEdited);
  for (const button of all('[data-counting]', form)) {
    Object.assign(button, { textContent: button.dataset.counting?.replace('{n}', String(count)), disabled: isBlank });
  }
}
