// What is typed into a form with an id survives a reload, until it is sent.
import { all, on } from './api.js';

/** @typedef {HTMLInputElement & { options?: HTMLOptionsCollection }} Field */

/** @type {(form: HTMLFormElement) => Field[]} */
export const fieldsOf = (form) => /** @type {Field[]} */ (all('input[name], textarea[name], select[name]', form));

/** @type {(field: Field) => boolean} */
export function isEdited(field) {
  if (field.type === 'checkbox') return field.checked !== field.defaultChecked;
  if (!field.options) return field.value !== field.defaultValue;
  return field.value !== ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value;
}

/** @type {(form: HTMLFormElement) => string} */
const keyOf = (form) => `draft:${form.getAttribute('id')}`;

/** @type {(field: Field) => string} */
const nameOf = (field) => (field.type === 'checkbox' ? `${field.name}=${field.value}` : field.name);

/** @type {WeakSet<HTMLFormElement>} */
const restored = new WeakSet();

export function watchDrafts() {
  on('input', 'form[id]', (form) => {
    // A URL in the settings may hold a password.
    const edited = fieldsOf(form).filter((field) => isEdited(field) && field.type !== 'file' && !/_url$|^notify\./.test(field.name));
    const draft = edited.map((field) => [nameOf(field), field.type === 'checkbox' ? field.checked : field.value]);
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

export function restoreDrafts() {
  for (const form of /** @type {HTMLFormElement[]} */ (all('form[id]')).filter((form) => !restored.has(form))) {
    restored.add(form);
    const draft = JSON.parse(localStorage.getItem(keyOf(form)) ?? '{}');
    for (const field of fieldsOf(form).filter((field) => nameOf(field) in draft)) {
      Object.assign(field, { [field.type === 'checkbox' ? 'checked' : 'value']: draft[nameOf(field)] });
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
