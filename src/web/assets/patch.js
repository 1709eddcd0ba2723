// Brings the page up to date by applying only what differs between the server's last HTML and its new one.
// Whatever the person did meanwhile (text, ticks, folds, scroll, focus, selection) is in neither, and so is left alone.
// The children of an element with `data-own` belong to a script.
import { fieldsOf, isEdited } from './drafts.js';

/**
 * Each live node's counterpart in the server's HTML.
 * @type {WeakMap<Node, Node>}
 */
const sources = new WeakMap();
/**
 * Nodes in which something was held back.
 * @type {WeakSet<Node>}
 */
const held = new WeakSet();

/** @type {(live: Node, source?: Node) => void} */
export function remember(live, source = live.cloneNode(true)) {
  sources.set(live, source);
  live.childNodes.forEach((child, at) => remember(child, source.childNodes[at]));
}

/** @type {(node: Node) => string} */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  // A button that does something else is another button, or a second Enter would press what was never seen.
  const identity = node.matches('option, button') ? ['value', 'data-post', 'data-with'] : ['name'];
  // A box that a script fills is never reused for the server's children, which it would not be given.
  const kind = [node.nodeName, node.classList[0], node.hasAttribute('data-own')];
  return node.id || [...kind, ...identity.map((name) => node.getAttribute(name))].join();
}

/** @type {(node: Node) => boolean} */
const hasAttention = (node) => node.contains(document.activeElement) || node.contains(getSelection()?.anchorNode ?? null);

/**
 * Whether the person has chosen it or is writing in it, so that it must not vanish under their hands.
 * @type {(node: Node) => boolean}
 */
function isInUse(node) {
  if (node instanceof HTMLOptionElement) return node.selected && !node.defaultSelected && node.index > 0;
  const field = document.activeElement;
  return node.contains(field) && Boolean(field?.matches('textarea, input') && isEdited(/** @type {any} */ (field)));
}

/**
 * Returns false if something was held back, so that the next update looks at it again.
 * @type {(live: Node, next: Node, composing: Node | null) => boolean}
 */
export function patch(live, next, composing) {
  const last = /** @type {Node} */ (sources.get(live));
  if (live === composing) return false;
  if (!held.has(live) && last.isEqualNode(next)) return true;
  sources.set(live, next);
  if (!(live instanceof Element && next instanceof Element && last instanceof Element)) {
    live.nodeValue = next.nodeValue;
    return true;
  }
  patchAttributes(live, last, next);
  const whole = live.hasAttribute('data-own') || patchChildren(live, next, composing);
  held[whole ? 'delete' : 'add'](live);
  return whole;
}

/** @type {(live: Element, last: Element, next: Element) => void} */
function patchAttributes(live, last, next) {
  for (const { name } of last.attributes) if (!next.hasAttribute(name) && name !== 'open') live.removeAttribute(name);
  // The suggested folder is the latest one, and must not change under a prompt that was written for the old one.
  const folder = live instanceof HTMLInputElement && live.name === 'dir' && live.form && fieldsOf(live.form).some(isEdited) ? live.value : null;
  for (const { name, value } of next.attributes) {
    // A hand-over applies to the text that the page was opened with, until a refusal has said that it changed.
    if (last.getAttribute(name) !== value) live.setAttribute(name === 'data-with' && live.hasAttribute('data-pinned') ? 'data-latest' : name, value);
  }
  if (folder !== null) Object.assign(live, { value: folder });
}

/** @type {(live: Element, next: Element, composing: Node | null) => boolean} */
function patchChildren(live, next, composing) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const child of live.childNodes) {
    const source = sources.get(child);
    if (source) spare.set(keyOf(source), [...(spare.get(keyOf(source)) ?? []), child]);
  }
  let whole = true;
  const wanted = [...next.childNodes].map((source) => {
    const match = spare.get(keyOf(source))?.shift();
    if (match) whole = patch(match, source, composing) && whole;
    const child = match ?? document.importNode(source, true);
    if (!match) remember(child, source);
    return child;
  });
  for (const child of [...spare.values()].flat()) {
    if (isInUse(child)) whole = false;
    else child.remove();
  }
  arrange(live, wanted);
  return whole;
}

/**
 * Moving a node would cost it its focus and selection, so its neighbours move around it.
 * @type {(parent: Element, wanted: ChildNode[]) => void}
 */
function arrange(parent, wanted) {
  let cursor = parent.firstChild;
  for (const child of wanted) {
    while (cursor && !wanted.includes(cursor)) cursor = cursor.nextSibling;
    if (child === cursor || (child.parentNode === parent && hasAttention(child))) cursor = child.nextSibling;
    else parent.insertBefore(child, cursor);
  }
}
