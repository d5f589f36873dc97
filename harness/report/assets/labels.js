// The state and the text of each node of a drawing.

import { largest } from './math.js';
import { SIGNS, briefLayout, briefPlacement, isOp } from './ops.js';
import { clip, clipStart, plural, printable } from './text.js';

export const LINE_HEIGHT = 14;
const LINE_LENGTH = 30;
const CHARACTER_WIDTH = 6.4;

export function stateOf(node, side) {
  if (!node.paired) return ['removed', 'added'][side];
  if (!node.focused) return '';
  return node.items.length === 2 ? 'changed' : 'centre';
}

/** Gives a node its lines of text for each side, and room for the longest. */
export function measure(node) {
  node.lines = node.items.map((item, side) => (item ? linesOf(node, item, side) : []));
  const lengths = node.lines.flatMap((lines) => lines.map(({ text }, at) => text.length * (at ? 1 : 1.12)));
  node.width = Math.ceil(largest(lengths) * CHARACTER_WIDTH) + 20;
  node.height = largest(node.lines.map((lines) => lines.length)) * LINE_HEIGHT + 12;
  node.shapes = [];
}

function linesOf(node, item, side) {
  const other = node.paired && node.items[1 - side];
  const state = stateOf(node, side);
  const sign = state in SIGNS ? `${SIGNS[state]} ` : '';
  const line = (format) => ({
    text: clip(printable(format(item)), LINE_LENGTH),
    differs: Boolean(other) && format(other) !== format(item),
  });
  if (!isOp(item)) return [{ text: sign + clipStart(printable(item.name), 16) }, line(briefLayout)];
  const title = line((op) => op.type);
  title.text = sign + title.text;
  const lines = [
    title,
    line((op) => briefLayout(op.outputs[0])),
    line(briefPlacement),
  ];
  if (state === 'changed') lines.push(...changedAttributes(item, other));
  if (node.undrawn?.[side]) lines.push({ text: plural(node.undrawn[side], 'more neighbour') });
  return lines.filter(({ text }) => text);
}

function changedAttributes(op, other) {
  const MAX_LINES = 3;
  const keys = Object.keys({ ...op.attributes, ...other.attributes }).sort();
  return keys
    .filter((key) => op.attributes[key] !== other.attributes[key])
    .slice(0, MAX_LINES)
    .map((key) => (key in op.attributes ? `${key} = ${op.attributes[key]}` : `no ${key}`))
    .map((text) => ({ text: clip(printable(text), LINE_LENGTH + 8), differs: true }));
}
