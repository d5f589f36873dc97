// The side panel that shows one op, a tensor or a folded run of views, before and after.

import { $, $$, fill, h } from './dom.js';
import { plural } from './text.js';

const inspector = $('#inspector');
let inspectorOpener = null;

function openInspector(title, subtitle, ...body) {
  const within = inspector.contains(document.activeElement);
  if (!within) inspectorOpener = document.activeElement;
  const close = h('button', { onclick: closeInspector, 'aria-label': 'Close' }, 'Esc');
  fill(inspector, h('header', h('h2', title), close), subtitle && h('p.quiet', subtitle), body);
  inspector.hidden = false;
  inspector.scrollTop = 0;
  if (within) inspector.focus();
}

export function closeInspector() {
  if (inspector.contains(document.activeElement)) inspectorOpener?.focus();
  inspector.hidden = true;
  for (const node of $$('.chosen')) node.classList.remove('chosen');
}

export function inspectOp(programs, ops) {
  const shown = ops.findLast(Boolean);
  const only = ops.includes(undefined) && `Only in ${programs.labels[ops.indexOf(shown)]}`;
  const operands = (pick) => (op, side) =>
    pick(op).map(([slot, tensor, neighbours]) => [
      String(slot),
      tensor.layout,
      tensorCell(programs, side, tensor, neighbours),
    ]);
  const entries = (table) => Object.entries(table).map(([key, value]) => [key, value, value]);
  const groups = {
    Op: (op) => [
      ...entries({ type: op.type, ...op.facts }),
      // Names and positions drift without meaning, so they are never marked as changed.
      ...[['name', op.name], ['module', op.scope], ['position', `#${op.index}`]]
        .filter(([, text]) => text)
        .map(([key, text]) => [key, undefined, text]),
    ],
    Inputs: operands((op) => op.inputs.map((t, at) => [op.slots[at], t, [t.producer ?? []].flat()])),
    Outputs: operands((op) => op.outputs.map((t, at) => [at, t, [...new Set(t.consumers)]])),
    Attributes: (op) => entries(op.attributes),
  };
  openInspector(shown.type, only, sideBySide(programs, ops, groups));
}

export function inspectTensor(programs, tensors) {
  const rows = (tensor, side) => [
    ['tensor', tensor.layout, tensorCell(programs, side, tensor, [...new Set(tensor.consumers)])],
  ];
  const subtitle = 'No op produces it: a weight, a constant or an input.';
  openInspector('Tensor', subtitle, sideBySide(programs, tensors, { 'Read by': rows }));
}

export function inspectViews(programs, side, ops) {
  const rows = ops.map((op) => h('li', opButton(programs, side, op), ' ', h('code', op.outputs[0]?.layout)));
  openInspector(plural(ops.length, 'view op'), `Folded in ${programs.labels[side]}`, h('ol', rows));
}

/** Each group gives rows of [key, what is compared, what is shown] for one side. */
export function sideBySide(programs, items, groups) {
  const present = items.flatMap((item, side) => (item ? [side] : []));
  const bodies = Object.entries(groups).map(([title, rowsOf]) => {
    const tables = present.map(
      (side) => new Map(rowsOf(items[side], side).map(([key, ...cell]) => [key, cell])),
    );
    const rows = [...new Set(tables.flatMap((table) => [...table.keys()]))].map((key) => {
      const cells = tables.map((table) => table.get(key) ?? []);
      const differs = cells.some(([compared]) => compared !== cells[0][0]);
      const values = cells.map(([, shown]) => h('td', shown ?? h('span.quiet', 'none')));
      return h(`tr.${differs ? 'differs' : ''}`, h('th', differs && '≠ ', key), values);
    });
    const heading = h('tr.group', h('th', { colspan: present.length + 1 }, title));
    return rows.length > 0 && h('tbody', heading, title === 'Attributes' ? differentFirst(rows) : rows);
  });
  const ordered = differentFirst(bodies.filter(Boolean));
  const labels = present.length > 1 && present.map((side) => h('th', programs.labels[side]));
  return h('table.facts', h('colgroup', h('col')), labels && h('thead', h('tr', h('td'), labels)), ordered);
}

function differentFirst(elements) {
  const differs = (element) => element.matches('.differs, :has(.differs)');
  return elements.sort((a, b) => differs(b) - differs(a));
}

function tensorCell(programs, side, tensor, neighbours) {
  const MAX_NEIGHBOURS = 6;
  return [
    h('b', tensor.layout || 'shape not written'),
    h('div.quiet', tensor.name, tensor.notes && ` (${tensor.notes})`),
    neighbours.slice(0, MAX_NEIGHBOURS).map((op) => [opButton(programs, side, op), ' ']),
    neighbours.length > MAX_NEIGHBOURS && `and ${neighbours.length - MAX_NEIGHBOURS} more`,
  ];
}

function opButton(programs, side, op) {
  const onclick = () => inspectOp(programs, programs.across(side, op));
  return h('button.link', { onclick }, `${op.type} #${op.index}`);
}
