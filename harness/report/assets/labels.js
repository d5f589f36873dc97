// The state and the text of each node of a drawing.

import { largest } from './math.js';
import { SIGNS, briefLayout, briefPlacement, isOp } from './ops.js';
import { clip, plural, printable } from './text.js';

export const LINE_HEIGHT = 14;
const LINE_LENGTH = 30;
const CHARACTER_WIDTH = 6.4;
const MAX_ATTRIBUTES = 3;

export function stateOf(node, side) {
  if (!node.paired) return ['removed', 'added'][side];
  if (!node.focused) return '';
  return node.items.length === 2 ? 'changed' : 'centre';
}

/** Gives a node its lines of text for each side, and room for the longest. */
export function measure(node, describe) {
  node.lines = node.items.map((item, side) => (item ? linesOf(node, side, describe) : []));
  const lengths = node.lines.flat().map(({ text, title }) => text.length * (title ? 1.12 : 1));
  node.width = Math.ceil(largest(lengths) * CHARACTER_WIDTH) + 20;
  node.height = largest(node.lines.map((lines) => lines.length)) * LINE_HEIGHT + 12;
}

/** Only the finding's own ops have differences marked, and only in `describe(op)` if that is given. */
function linesOf(node, side, describe) {
  const [item, other] = [node.items[side], node.items[1 - side]];
  const state = stateOf(node, side);
  const sign = state in SIGNS ? `${SIGNS[state]} ` : '';
  if (!isOp(item)) {
    const name = wrap(sign + item.name).map((text) => ({ text, title: true }));
    return [...name, { text: briefLayout(item), differs: node.paired && other && other.layout !== item.layout }];
  }
  const line = (format) => ({
    text: clip(printable(format(item)), LINE_LENGTH),
    differs: state === 'changed' && !describe && format(other) !== format(item),
  });
  const title = line((op) => op.type);
  const lines = [
    { ...title, text: sign + title.text, title: true },
    line((op) => briefLayout(op.outputs[0])),
    line(briefPlacement),
  ];
  if (state === 'changed') {
    lines.push(
      ...(describe ? wrap(describe(item)).map((text) => ({ text, differs: true })) : changedAttributes(item, other)),
    );
  }
  return lines.filter(({ text }) => text);
}

/** Names differ anywhere along their length, so they are broken into lines and never cut. */
function wrap(text) {
  const line = new RegExp(`.{1,${LINE_LENGTH}}$|.{10,${LINE_LENGTH - 1}}[/._ ]|.{${LINE_LENGTH}}`, 'gsu');
  return printable(text).match(line) ?? [];
}

function changedAttributes(op, other) {
  const changed = Object.keys({ ...op.attributes, ...other.attributes })
    .sort()
    .filter((key) => op.attributes[key] !== other.attributes[key])
    .map((key) => (key in op.attributes ? `${key} = ${op.attributes[key]}` : `no ${key}`));
  const rest = changed.splice(MAX_ATTRIBUTES);
  if (rest.length) changed.push(plural(rest.length, 'more attribute'));
  return changed.map((text) => ({ text: clip(printable(text), LINE_LENGTH + 8), differs: true }));
}
