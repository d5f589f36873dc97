// The whole program: folded by module, searchable, with one op's neighbourhood drawn beside it.

import { addressOf, currentAddress } from '../address.js';
import { $, $$, fill, h } from '../dom.js';
import { drawing } from '../drawing.js';
import { inspectOp } from '../inspector.js';
import { SIGNS, briefLayout, briefPlacement } from '../ops.js';
import { number, plural, wordMatcher } from '../text.js';
import { fold, paged } from '../widgets.js';

const MAX_TOP_LEVEL_OPS = 10;

export function programPanel({ program: programs, diff, paired, address }) {
  if (!programs) return null;
  const marks = changeMarks(diff, paired);
  const [ops] = programs.sides;
  const canvas = h('div.preview', h('p.empty', 'Choose an op to draw it with its neighbours.'));
  const centre = (op) => {
    fill(canvas, drawing(programs, [[op.index]], { onChoose: ([next]) => next !== op && choose(next) }));
    for (const row of $$('.oprow', list)) row.ariaCurrent = row.value === String(op.index);
  };
  const choose = (op) => {
    const inDrawing = canvas.contains(document.activeElement);
    centre(op);
    if (inDrawing) $('.centre', canvas).focus();
    inspectOp(programs, [op]);
    const { finding, place, ...rest } = currentAddress();
    history.replaceState(null, '', addressOf({ ...rest, op: op.index }));
  };
  const row = (op) => {
    const state = marks.get(op.index) ?? '';
    return h(
      `button.oprow.${state}`,
      { value: op.index, title: op.name, onclick: () => choose(op) },
      h('span.quiet', op.index),
      h('b', state && `${SIGNS[state]} `, op.type),
      h('span', briefLayout(op.outputs[0])),
      h('span.quiet', briefPlacement(op)),
      h('span.quiet', op.name),
    );
  };

  const list = h('div.listing');
  const count = h('span.quiet', { role: 'status' });
  const search = h('input', {
    type: 'search',
    placeholder: 'Search types, names, shapes, attributes',
    'aria-label': 'Search the program',
    oninput: () => refresh(),
  });
  const onlyChanged = h('input', { type: 'checkbox', onchange: () => refresh() });
  const refresh = () => {
    const matches = wordMatcher(search.value);
    const searching = search.value.trim() !== '';
    const found = ops.filter(
      (op) => (!onlyChanged.checked || marks.has(op.index)) && (!searching || matches(searchText(op))),
    );
    fill(count, found.length < ops.length && `${number(found.length)} of `, plural(ops.length, 'op'));
    if (!found.length) fill(list, h('p.empty', 'No op matches.'));
    else fill(list, searching ? paged(found, row) : moduleView(modulesOf(found), row, marks));
  };
  refresh();
  const linked = ops[address.op];
  if (linked?.type) centre(linked);
  return [
    h('div.toolbar', search, marks.size > 0 && h('label', onlyChanged, ' Changed only'), count),
    h(`div.browser.${linked?.type ? 'linked' : ''}`, list, canvas),
  ];
}

function searchText(op) {
  op.text ??= [
    op.type,
    op.name,
    op.scope,
    ...Object.entries({ ...op.facts, ...op.attributes }).map(([key, value]) => `${key}=${value}`),
    ...[...op.inputs, ...op.outputs].map((t) => `${t.name} ${t.layout} ${briefLayout(t)}`),
  ].join(' ');
  return op.text;
}

function modulesOf(ops) {
  const newModule = () => ({ children: new Map(), own: [], all: [] });
  const root = newModule();
  for (const op of ops) {
    let module = root;
    for (const part of op.scope.split('/').filter(Boolean)) {
      if (!module.children.has(part)) module.children.set(part, newModule());
      module = module.children.get(part);
      module.all.push(op);
    }
    module.own.push(op);
  }
  if (root.children.size && root.own.length > MAX_TOP_LEVEL_OPS) {
    const loose = root.own.splice(0);
    root.children.set('(no module)', { ...newModule(), own: loose, all: loose });
  }
  return root;
}

function moduleView(module, row, marks) {
  const child = ([name, inner]) => {
    // A module that holds only one other is shown with it, as one path.
    while (!inner.own.length && inner.children.size === 1) {
      const [[part, only]] = inner.children;
      [name, inner] = [`${name}/${part}`, only];
    }
    const changed = inner.all.filter((op) => marks.has(op.index)).length;
    const heading = [
      h('b', name),
      h('span.quiet', plural(inner.all.length, 'op')),
      changed > 0 && h('span.differs', `${number(changed)} changed`),
      h('span.quiet.types', commonestTypes(inner.all)),
    ];
    return fold('.module', heading, () => moduleView(inner, row, marks), module.children.size === 1);
  };
  return h('div', paged(inOrder([...module.children]), child), paged(module.own, row));
}

/** Modules in the order of the schedule, but numbered ones by number: it may begin with the last. */
function inOrder(children) {
  const stem = ([name]) => name.replace(/\d+/g, '');
  const stems = [...new Set(children.map(stem))];
  const { compare } = new Intl.Collator('en', { numeric: true });
  return children.sort((a, b) => stems.indexOf(stem(a)) - stems.indexOf(stem(b)) || compare(a[0], b[0]));
}

function commonestTypes(ops) {
  const counts = new Map();
  for (const op of ops) if (!op.view) counts.set(op.type, (counts.get(op.type) ?? 0) + 1);
  return [...counts]
    .sort((a, b) => b[1] - a[1])
    .slice(0, 3)
    .map(([type, count]) => `${count} ${type}`)
    .join(', ');
}

function changeMarks(diff, programs) {
  const marks = new Map();
  for (const index of diff?.findings.flatMap((finding) => finding.places.flatMap((place) => place.after)) ?? []) {
    marks.set(index, programs.across(1, programs.sides[1][index])[0] ? 'changed' : 'added');
  }
  return marks;
}
