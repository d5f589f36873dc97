// The data in the page: a small index, and compressed values that are unpacked on first use.

import { $ } from './dom.js';

export const INDEX = JSON.parse($('#index').textContent);
export const CASES = new Map(INDEX.cases);
export const SIDES = new Map(INDEX.sides.map((side) => [side.name, side]));

/** A name such as `constructor` must not find what every object inherits. */
export const dropPrototype = (table) => Object.setPrototypeOf(table, null);

export function unpack(key) {
  const bytes = Uint8Array.from(atob($(`#data-${key}`).textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate'));
  return new Response(stream).json();
}

/** The ops of a program, joined through their tensors. `encoding.py` writes the rows. */
export async function loadOps(key) {
  const packed = await unpack(key);
  packed.tables.forEach(dropPrototype);
  const tensors = packed.tensors.map(([name, dtype, shape, notes]) => {
    const layout = shape ? `${dtype}[${shape.join(', ')}]` : '';
    return { name, dtype, shape, layout, notes, producer: null, consumers: [] };
  });
  return packed.ops.map(([type, baseType, name, scope, calls, view, facts, attributes, slots, ins, outs], index) => {
    const op = { index, type, baseType, name, scope, calls, view, slots };
    op.facts = packed.tables[facts];
    op.attributes = packed.tables[attributes];
    op.inputs = ins.map((at) => tensors[at]);
    op.outputs = outs.map((at) => tensors[at]);
    for (const tensor of op.inputs) tensor.consumers.push(op);
    for (const tensor of op.outputs) tensor.producer = op;
    return op;
  });
}
