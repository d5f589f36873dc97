// Building elements. Strings only ever become text nodes or attribute values.

import { printable } from './text.js';

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

/** `h('a.chip', {href, onclick}, child, ...)`. Properties are optional; absent children are dropped. */
export const h = (spec, ...rest) => build((tag) => document.createElement(tag), spec, rest);

export const svg = (spec, ...rest) =>
  build((tag) => document.createElementNS('http://www.w3.org/2000/svg', tag), spec, rest);

function build(create, spec, children) {
  const [tag, ...classes] = spec.split('.');
  const element = create(tag);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.classList.add(...classes.filter(Boolean));
  return fill(element, children);
}

export function fill(element, ...children) {
  const multiline = element.tagName === 'PRE';
  const content = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) content.append(child);
    else if (child || child === 0) content.append(printable(String(child), multiline));
  }
  element.replaceChildren(content);
  return element;
}

/** Properties that make an SVG shape act as a button. */
export function buttonProperties(label, action) {
  const onkeydown = (event) => {
    if (event.key !== 'Enter' && event.key !== ' ') return;
    event.preventDefault();
    action();
  };
  return { tabindex: 0, role: 'button', 'aria-label': label, onclick: action, onkeydown };
}

export const visible = (selector) =>
  $$(selector).filter((element) => element.checkVisibility?.() ?? element.offsetParent);

export function save(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  h('a', { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
