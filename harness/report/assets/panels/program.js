// The whole program: folded by module, searchable, with one op's neighbourhood drawn beside it.

import { updateAddress } from '../address.js';
import { $, fill, h } from '../dom.js';
import { drawing } from '../drawing.js';
import { inspectOp, opKey } from '../inspector.js';
import { SIGNS, briefLayout, briefPlacement, typeCounts } from '../ops.js';
import { linkedOps, opsByPlace } from '../pairing.js';
import { opMatcher } from '../search.js';
import { number, plural } from '../text.js';
import { fold, paged, searchBox } from '../widgets.js';

const MAX_TOP_LEVEL_OPS = 10;

export function programPanel({ program, paired, diff, address }) {
  if (!program) return null;
  const programs = paired ?? program;
  const ops = programs.sides.at(-1);
  const marks = changeMarks(diff, paired);
  const removed = [...marks.keys()].filter((op) => marks.get(op) === 'removed').sort((a, b) => a.index - b.index);
  const sideOf = (op) => programs.sides.findIndex((own) => own[op.index] === op);

  const canvas = h('div.preview', h('p.empty', 'Choose an op to draw it with its neighbours.'));
  const draw = (op) => fill(canvas, drawing(programs.only(sideOf(op)), [[op]], { onChoose: ([next]) => choose(next) }));
  const choose = (op) => {
    const inDrawing = canvas.contains(document.activeElement);
    draw(op);
    if (inDrawing) $('.centre', canvas).focus();
    inspectOp(programs, programs.across(sideOf(op), op));
    updateAddress({ show: 'program' });
  };
  const row = (op) => {
    const state = marks.get(op) ?? '';
    return h(
      `button.oprow.${state}`,
      { 'data-op': opKey(programs, sideOf(op), op), 'data-step': '', onclick: () => choose(op) },
      h('span.quiet', op.index),
      h('b', state && `${SIGNS[state]} `, op.type),
      h('span', briefLayout(op.outputs[0])),
      h('span.quiet', briefPlacement(op)),
      h('span.quiet', op.name),
    );
  };

  const list = h('div.listing');
  const count = h('span.quiet', { role: 'status' });
  const search = searchBox('Search ops: matmul ipu=1, type=Add, #72', () => refresh());
  const onlyChanged = h('input', { type: 'checkbox', onchange: () => refresh() });
  const refresh = () => {
    const listed = onlyChanged.checked ? [...removed, ...ops.filter((op) => marks.has(op))] : ops;
    const found = listed.filter(opMatcher(search.value, programs.sides.flat()));
    const gone = found.filter((op) => marks.get(op) === 'removed').length;
    const kept = found.length - gone;
    fill(
      count,
      kept < ops.length && `${number(kept)} of `,
      plural(ops.length, 'op'),
      gone > 0 && `, and ${number(gone)} removed`,
    );
    if (!found.length) fill(list, h('p.empty', 'No op matches.'));
    else fill(list, search.value.trim() ? paged(found, row) : moduleView(modulesOf(found), row, marks));
  };
  refresh();
  // An op that a link names beside a finding is in that finding's drawing.
  const linked = (address.show === 'program' || !address.finding) && linkedOps(programs, address)?.findLast(Boolean);
  if (linked) draw(linked);
  return [
    h('div.toolbar', search, marks.size > 0 && h('label', onlyChanged, ' Changed only'), count),
    h(`div.browser.${linked ? 'linked' : ''}`, list, canvas),
  ];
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
    const changed = inner.all.filter((op) => marks.has(op)).length;
    const heading = [
      h('b', name),
      h('span.quiet', plural(inner.all.length, 'op')),
      changed > 0 && h('span.differs', `${number(changed)} changed`),
      h(
        'span.quiet.types',
        typeCounts(
          inner.all.filter((op) => !op.view),
          3,
        ),
      ),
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

/** Maps each op of a finding to "added", "removed" or "changed". */
function changeMarks(diff, programs) {
  const pairs = diff?.findings.flatMap((finding) => opsByPlace(programs, finding).flat()) ?? [];
  return new Map(pairs.map(([was, now]) => [now ?? was, was && now ? 'changed' : now ? 'added' : 'removed']));
}
