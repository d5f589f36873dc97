// The side panel that shows one op, a tensor or a list of them, before and after.

import { updateAddress } from './address.js';
import { $, $$, fill, h } from './dom.js';
import { groupBy } from './math.js';
import { SIGNS, briefLayout, isOp, typeCounts } from './ops.js';
import { allHave, isRewired, isView } from './pairing.js';
import { number, plural, size } from './text.js';
import { comparedRows, fold, paged, sideBySide } from './widgets.js';

const MAX_NEIGHBOURS = 6;
const compared = (programs, { layout, contents }) => layout + (allHave(programs, 'contents') ? contents : '');
const inspector = $('#inspector');
let opener = null;

export function openInspector(title, subtitle, ...body) {
  const within = inspector.contains(document.activeElement);
  if (!within) opener = document.activeElement;
  const close = h('button', { onclick: closeInspector, 'aria-label': 'Close' }, 'Esc');
  fill(inspector, h('header', h('h2', title), close), subtitle && h('p.quiet', subtitle), body);
  forgetOp();
  inspector.hidden = false;
  inspector.scrollTop = 0;
  if (within) inspector.focus();
}

export function closeInspector() {
  if (inspector.contains(document.activeElement)) opener?.focus();
  if (!inspector.hidden) forgetOp();
  inspector.hidden = true;
}

function forgetOp() {
  for (const element of $$('.chosen')) element.classList.remove('chosen');
  updateAddress({ op: null, was: null });
}

/** The value of `data-op` on whatever stands for this op, to be highlighted while it is inspected. */
export const opKey = (programs, side, op) => `${programs.addressKeys[side]}-${op.index}`;

/** `ops` has the op, or nothing, for each side. */
export function inspectOp(programs, ops) {
  const side = ops.findLastIndex(Boolean);
  const paired = ops.length > 1 && ops.every(Boolean);
  const unmarked = (table) => Object.entries(table).flatMap(([key, text]) => (text ? [[key, undefined, text]] : []));
  // A view that comes or goes changes what an op reads too.
  const skips = (op) =>
    isView(op) && programs.sides.some((own, at) => own[op.index] === op && programs.across(at, op).every(Boolean));
  const groups = {
    Op: (op) => [
      ...comparedRows({ type: op.type, ...op.facts }),
      ...(op.calls ? [['called graph', true, op.calls]] : []),
      // Names and positions drift without meaning, so they are never marked as changed.
      ...unmarked({ name: op.name, module: op.scope, position: `#${op.index}` }),
    ],
    Inputs: (op, at) =>
      op.inputs.map((tensor, nth) => {
        const rewired = paired && isRewired(programs, ops, op.slots[nth], skips);
        return [
          String(op.slots[nth]),
          rewired ? at : compared(programs, tensor),
          tensorCell(programs, at, tensor, [tensor.producer ?? []].flat()),
        ];
      }),
    Outputs: (op, at) =>
      op.outputs.map((tensor, nth) => [String(nth), tensor.layout, tensorCell(programs, at, tensor, tensor.consumers)]),
    Attributes: (op) => comparedRows(op.attributes),
    Kernels: (op, at) =>
      op.kernels.map((kernel, nth) => [
        String(nth),
        allHave(programs, 'kernels') ? [kernel.type, kernel.flags, kernel.moved].join() : undefined,
        kernelView(programs, at, kernel),
      ]),
  };
  const only = ops.includes(undefined) && `Only in ${programs.labels[side]}`;
  openInspector(ops[side].type, only, sideBySide(programs.labels, ops, groups));
  updateAddress({ ...programs.pair, [programs.addressKeys[side]]: ops[side].index });
  const keys = ops.map((op, at) => op && opKey(programs, at, op));
  for (const element of $$('[data-op]')) element.classList.toggle('chosen', keys.includes(element.dataset.op));
}

export function inspectTensor(programs, tensors) {
  const rows = (tensor, side) => [
    ['tensor', compared(programs, tensor), tensorCell(programs, side, tensor, tensor.consumers)],
  ];
  const subtitle = 'No op produces it: a weight, a constant or an input.';
  openInspector('Tensor', subtitle, sideBySide(programs.labels, tensors, { 'Read by': rows }));
}

/** `list` has ops or sources, each with its partner. Many are folded by type. */
export function inspectList(programs, title, list) {
  const row = (items) => {
    const side = items.findLastIndex(Boolean);
    const item = items[side];
    const sign = items.includes(undefined) && `${[SIGNS.removed, SIGNS.added][side]} `;
    if (!isOp(item))
      return h('li', sign, h('button.link', { onclick: () => inspectTensor(programs, items) }, item.name));
    return h(
      'li',
      sign,
      opButton(programs, side, item),
      ' ',
      h('code', briefLayout(item.outputs[0])),
      h('div.quiet', item.name),
    );
  };
  const types = groupBy(list, (items) => items.findLast(Boolean).type ?? 'tensors');
  const group = ([type, members]) =>
    fold('', `${number(members.length)} ${type}`, () => paged(members, row), types.length === 1);
  openInspector(title, null, h('div.items', list.length > 12 ? types.map(group) : list.map(row)));
}

export const listButton = (programs, title, list) =>
  h('button.link', { onclick: () => inspectList(programs, title, list) }, title);

export function kernelView(programs, side, { type, moved, flags, ops }) {
  const types = groupBy(ops, (op) => op.type);
  const computed = ops.map((op) => programs.across(side, op));
  return h(
    'div.kernel',
    h('b', type),
    h('span.quiet', [`${size(moved)} moved`, ...flags].join(', ')),
    listButton(programs, types.length > 2 ? plural(ops.length, 'op') : typeCounts(ops), computed),
  );
}

function tensorCell(programs, side, tensor, neighbours) {
  const buttons = [...new Set(neighbours)].map((op) => [opButton(programs, side, op), ' ']);
  const rest = buttons.splice(MAX_NEIGHBOURS);
  return [
    h('b', tensor.layout || 'shape not written'),
    tensor.contents && h('div', tensor.contents),
    h('div.quiet', tensor.name, tensor.notes && ` (${tensor.notes})`),
    buttons,
    rest.length > 0 && fold('.rest', `and ${rest.length} more`, () => h('div', rest)),
  ];
}

export function opButton(programs, side, op) {
  const onclick = () => inspectOp(programs, programs.across(side, op));
  return h('button.link', { onclick }, `${op.type} #${op.index}`);
}
