// Small parts that several views use.

import { INDEX } from './data.js';
import { h } from './dom.js';
import { number } from './text.js';

/** A `<details>` whose body is built when it is first opened. */
export function fold(spec, summary, body, open = false) {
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
export function paged(items, show, pageSize = 100) {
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

export function mark(state) {
  const [glyph, meaning] = INDEX.states[state];
  return h(`i.mark.${state}`, { title: meaning, role: 'img', 'aria-label': meaning }, glyph);
}

export function command(purpose, text) {
  const code = h('pre', { title: text }, text);
  const onclick = async ({ target }) => {
    getSelection().selectAllChildren(code);
    const copied = await navigator.clipboard?.writeText(text).then(
      () => true,
      () => false,
    );
    target.textContent = copied ? 'Copied' : 'Selected';
    setTimeout(() => (target.textContent = 'Copy'), 1500);
  };
  const button = h('button', { onclick, 'aria-label': `Copy: ${purpose}` }, 'Copy');
  return h('div.command', h('span', purpose), code, button);
}

/** It opens at its end, where the error is. In pytest's output the lines marked > and E stand out. */
export function logView(text) {
  const marked = /^E {3}/m.test(text);
  const line = (words) =>
    h(`span.${marked && !/^[E>]( |$)/.test(words) ? 'quiet' : ''}`, words.replaceAll('\t', '    '));
  return h('div.transcript', h('pre', marked ? text.split('\n').map((words) => [line(words), '\n']) : text));
}

export const warning = (text) => h('p.notice.problem', mark('warning'), ' ', text);

/** For a link to something that is not there. */
export const missingNotice = (text) => h('p.notice.missing', { role: 'alert' }, text);

export const searchBox = (label, oninput) =>
  h('input', { type: 'search', placeholder: label, 'aria-label': label, oninput });

/** A table's entries as rows for `sideBySide`. */
export const comparedRows = (table) => Object.entries(table).map(([key, value]) => [key, value, value]);

/**
 * A column for each of `items` that is there, with the rows that differ marked and first.
 * `groups` maps a title to a function of (item, side) that gives rows of [key, compared, shown].
 */
export function sideBySide(labels, items, groups) {
  const present = items.flatMap((item, side) => (item ? [side] : []));
  const bodies = Object.entries(groups).map(([title, rowsOf]) => {
    const tables = present.map((side) => new Map(rowsOf(items[side], side).map(([key, ...cell]) => [key, cell])));
    const rows = [...new Set(tables.flatMap((table) => [...table.keys()]))].map((key) => {
      const cells = tables.map((table) => table.get(key) ?? []);
      const differs = cells.some(([compared]) => compared !== cells[0][0]);
      const values = cells.map(([, shown]) => h('td', shown ?? h('span.quiet', 'none')));
      return h(`tr.${differs ? 'differs' : ''}`, h('th', differs && '≠ ', key), values);
    });
    const heading = h('tr.group', h('th', { colspan: present.length + 1 }, title));
    return rows.length > 0 && h('tbody', heading, title === 'Attributes' ? differentFirst(rows) : rows);
  });
  const titles =
    present.length > 1 &&
    h(
      'thead',
      h(
        'tr',
        h('td'),
        present.map((side) => h('th', labels[side])),
      ),
    );
  return h('table.facts', h('colgroup', h('col')), titles, differentFirst(bodies.filter(Boolean)));
}

function differentFirst(elements) {
  const differs = (element) => element.matches('.differs, :has(.differs)');
  return elements.sort((a, b) => differs(b) - differs(a));
}
