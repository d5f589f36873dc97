// Building elements and spelling values. Strings only ever become text nodes or attribute values.

const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

/** `h('a.chip', {href, onclick}, child, ...)`. Properties are optional; absent children are dropped. */
const h = (spec, ...rest) => build((tag) => document.createElement(tag), spec, rest);
const svg = (spec, ...rest) =>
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

function fill(element, ...children) {
  const multiline = element.tagName === 'PRE';
  const content = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) content.append(child);
    else if (child || child === 0) content.append(printable(String(child), multiline));
  }
  element.replaceChildren(content);
  return element;
}

/** Control characters are spelt out as Python does, so that a name can neither hide nor reorder other text. */
function printable(text, multiline = false) {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (character) => {
    if (multiline && '\n\t'.includes(character)) return character;
    const code = character.codePointAt(0);
    const [letter, digits] = code < 0x100 ? ['x', 2] : code < 0x10000 ? ['u', 4] : ['U', 8];
    return `\\${{ '\n': 'n', '\r': 'r', '\t': 't' }[character] ?? letter + code.toString(16).padStart(digits, '0')}`;
  });
}

/** Properties that make an SVG shape act as a button. */
function pressable(label, action) {
  const onkeydown = (event) => {
    if (event.key !== 'Enter' && event.key !== ' ') return;
    event.preventDefault();
    action();
  };
  return { tabindex: 0, role: 'button', 'aria-label': label, onclick: action, onkeydown };
}

/** A `<details>` whose body is built when it is first opened. */
function fold(spec, summary, body, open = false) {
  const details = h(`details${spec}`, h('summary', summary));
  let built = false;
  const ensure = () => {
    if (!built && details.open) details.append(body());
    built ||= details.open;
  };
  details.addEventListener('toggle', ensure);
  details.open = open;
  ensure();
  return details;
}

/** A long list, a page at a time. */
function paged(items, show, pageSize = 100) {
  const list = h('div');
  const extend = (from) => {
    const shown = items.slice(from, from + pageSize).map(show);
    list.append(...shown);
    const left = items.length - from - pageSize;
    const onclick = (event) => {
      event.target.remove();
      extend(from + pageSize)[0].focus();
    };
    if (left > 0) list.append(h('button.more', { onclick }, `Show more (${number(left)} left)`));
    return shown;
  };
  extend(0);
  return list;
}

function mark(state) {
  const [glyph, meaning] = INDEX.states[state];
  return h(`i.mark.${state}`, { title: meaning, role: 'img', 'aria-label': meaning }, glyph);
}

function command(purpose, text) {
  const code = h('pre', text);
  const onclick = async ({ target }) => {
    getSelection().selectAllChildren(code);
    const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    target.textContent = copied ? 'Copied' : 'Selected';
    setTimeout(() => (target.textContent = 'Copy'), 1500);
  };
  const button = h('button', { onclick, 'aria-label': `Copy: ${purpose}` }, 'Copy');
  return h('div.command', h('span', purpose), code, button);
}

const number = (value) => value.toLocaleString('en-US');
const plural = (count, noun, nouns = `${noun}s`) => `${number(count)} ${count === 1 ? noun : nouns}`;
const size = (bytes) => scaled(bytes, 1024, [' B', ' KiB', ' MiB', ' GiB', ' TiB']);
const quantity = (count) => scaled(count, 1000, ['', 'k', 'M', 'G', 'T', 'P']);
const signed = (value, spell) => (value < 0 ? '−' : '+') + spell(Math.abs(value));
const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const clipStart = (text, length) => (text.length > length ? `…${text.slice(1 - length)}` : text);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const sum = (values) => values.reduce((a, b) => a + b, 0);

function scaled(value, step, units) {
  let power = 0;
  for (; Math.abs(value) >= step && power < units.length - 1; power++) value /= step;
  return value.toFixed(power ? 1 : 0) + units[power];
}

/** A small change keeps two digits, so that it is never rounded to none. */
function percent(share) {
  if (share && share < 1e-6) return '<0.0001%';
  return `${share && share < 0.001 ? +(share * 100).toPrecision(2) : (share * 100).toFixed(1)}%`;
}

/** Three significant digits. Values that JSON cannot hold arrive as text, and stay so. */
function figure(value) {
  if (typeof value !== 'number') return value ?? '';
  const magnitude = Math.abs(value);
  if (magnitude >= 1000) return number(Math.round(value));
  return magnitude && magnitude < 0.001 ? value.toExponential(1) : String(+value.toPrecision(3));
}

/** Every word of the query is somewhere in the text. */
function matcher(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}
