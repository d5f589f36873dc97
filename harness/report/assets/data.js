// The data in the page: a small index, and compressed values that are unpacked on first use.

import { $ } from './dom.js';

export const INDEX = JSON.parse($('#index').textContent);
export const CASES = new Map(INDEX.cases);
export const SIDES = new Map(INDEX.sides.map((side) => [side.name, side]));

/** A name such as `constructor` must not find what every object inherits. */
export const dropPrototype = (table) => Object.setPrototypeOf(table, null);

/** A finding's id, and those that release 0.1 gave it. */
export function idsOf(id) {
  return [id, ...Object.keys(INDEX.released).filter((old) => INDEX.released[old].some(([, now]) => now === id))];
}

export function unpack(key) {
  const bytes = Uint8Array.from(atob($(`#data-${key}`).textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate'));
  return new Response(stream).json();
}

/** The ops of a program, joined through their tensors. `encoding.py` writes the rows, and what it `has`. */
export async function loadOps(key) {
  const packed = await unpack(key);
  packed.tables.forEach(dropPrototype);
  const tensors = packed.tensors.map(([name, dtype, shape, notes, contents]) => {
    const layout = shape ? `${dtype}[${shape.join(', ')}]` : '';
    return { name, dtype, shape, layout, notes, contents, producer: null, consumers: [] };
  });
  const ops = packed.ops.map(([type, baseType, name, scope, calls, view, facts, attributes, slots, ins, outs], index) => {
    const op = { index, type, baseType, name, scope, calls, view, slots, kernels: [] };
    op.facts = packed.tables[facts];
    op.attributes = packed.tables[attributes];
    op.inputs = ins.map((at) => tensors[at]);
    op.outputs = outs.map((at) => tensors[at]);
    for (const tensor of op.inputs) tensor.consumers.push(op);
    for (const tensor of op.outputs) tensor.producer = op;
    return op;
  });
  packed.kernels.forEach(([type, moved, flags, computes], index) => {
    const kernel = { index, type, moved, flags, ops: computes.map((at) => ops[at]) };
    for (const op of kernel.ops) op.kernels.push(kernel);
  });
  return Object.assign(ops, { has: packed.has });
}
