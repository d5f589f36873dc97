// The data in the page: a small index, and compressed values that are unpacked on first use.

import { $ } from './dom.js';

export const INDEX = JSON.parse($('#index').textContent);
export const CASES = new Map(INDEX.cases);
export const SIDES = new Map(INDEX.sides.map((side) => [side.name, side]));

/** A name such as `constructor` must not find what every object inherits. */
export const dropPrototype = (table) => Object.setPrototypeOf(table, null);

function memoize(compute) {
  const known = new Map();
  return (key) => known.get(key) ?? known.set(key, compute(key)).get(key);
}

export const unpack = memoize((key) => {
  const bytes = Uint8Array.from(atob($(`#data-${key}`).textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate'));
  return new Response(stream).json();
});

/** The ops of a program, joined through their tensors. `encoding.py` writes the rows. */
const loadOps = memoize(async (key) => {
  const packed = await unpack(key);
  packed.tables.forEach(dropPrototype);
  const tensors = packed.tensors.map(([name, dtype, shape, notes]) => {
    const layout = shape ? `${dtype}[${shape.join(', ')}]` : '';
    return { name, dtype, shape, layout, notes, producer: null, consumers: [] };
  });
  return packed.ops.map(([type, name, scope, view, facts, attributes, slots, ins, outs], index) => {
    const op = { index, type, name, scope, view, slots };
    op.facts = packed.tables[facts];
    op.attributes = packed.tables[attributes];
    op.inputs = ins.map((at) => tensors[at]);
    op.outputs = outs.map((at) => tensors[at]);
    for (const tensor of op.inputs) tensor.consumers.push(op);
    for (const tensor of op.outputs) tensor.producer = op;
    return op;
  });
});

/** What a drawing shows: one program, or two with their ops paired. */
export async function loadPrograms(record, names, pairRuns = []) {
  const sides = await Promise.all(names.map((name) => loadOps(record.sides[name].program)));
  const partners = sides.map(() => []);
  for (const [before, after, length] of pairRuns) {
    for (let step = 0; step < length; step++) {
      partners[0][before + step] = sides[1][after + step];
      partners[1][after + step] = sides[0][before + step];
    }
  }
  return {
    sides,
    labels: names.map((name) => SIDES.get(name).label),
    /** The op on every side: itself on its own, its partner or nothing on the other. */
    across: (side, op) => sides.map((_, at) => (at === side ? op : partners[side][op.index])),
  };
}
