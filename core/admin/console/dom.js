// Builds elements. Text only ever becomes text nodes, so nothing that a device sends is markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * Direction marks would let an id reorder the text around it, or pass for another id.
 * @param {string} text
 */
function visible(text) {
  return text.replace(/\p{Bidi_Control}/gu,
    (mark) => "\\u" + mark.charCodeAt(0).toString(16).padStart(4, "0"));
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flatMap((child) => typeof child === "string" ? visible(child) : child || []);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, any>} properties Of the element, such as `className` or `onclick`.
 * @param {Child[]} children
 */
export function h(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...nodes(children));
  return /** @type {HTMLElementTagNameMap[Tag]} */ (element);
}

/**
 * Sets an element's content, but leaves it alone if that would change nothing: a selection then
 * stays, and a screen reader says nothing twice.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const draft = /** @type {Element} */ (element.cloneNode());
  draft.append(...nodes(children));
  if (!draft.isEqualNode(element)) element.replaceChildren(...draft.childNodes);
}

/** @type {WeakMap<Element, string>} */
const keys = new WeakMap();

/**
 * Gives `parent` a child for each item. A child whose key stays is not touched, and so keeps the
 * focus while the list changes around it.
 * @template Item
 * @param {Element} parent
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 * @param {(item: Item) => Element} make
 */
export function fillList(parent, items, keyOf, make) {
  const wanted = new Map(items.map((item) => [keyOf(item), item]));
  const kept = new Map();
  for (const child of [...parent.children]) {
    const key = keys.get(child) ?? "";
    if (wanted.has(key)) kept.set(key, child);
    else child.remove();
  }
  let next = parent.firstElementChild;
  for (const [key, item] of wanted) {
    const child = kept.get(key) ?? make(item);
    keys.set(child, key);
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/** @param {string} title @param {Child[]} children */
export function card(title, ...children) {
  return h("section", { className: "card", ariaLabel: title }, h("h2", {}, title), ...children);
}

/**
 * A table that scrolls sideways on a narrow screen.
 * @param {string[]} titles
 * @param {HTMLTableSectionElement} body
 */
export function table(titles, body) {
  const head = h("tr", {}, ...titles.map((title) => h("th", { scope: "col" }, title)));
  return h("div", { className: "scroll" }, h("table", {}, h("thead", {}, head), body));
}

/** @param {Child[]} cells */
export function row(...cells) {
  return h("tr", {}, ...cells.map((cell) => h("td", {}, cell)));
}

/** @param {string} text */
export function code(text) {
  return h("code", {}, text);
}

/** @param {"good" | "warn" | "bad" | "plain"} tone @param {string} text */
export function badge(tone, text) {
  return h("span", { className: `badge ${tone}` }, text);
}

/** @param {string} id */
export function deviceAddress(id) {
  return "#/devices/" + encodeURIComponent(id);
}

/** @param {string} id */
export function deviceLink(id) {
  return h("a", { href: deviceAddress(id), className: "id" }, id);
}
