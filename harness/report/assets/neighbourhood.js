// Choosing what to draw: a few ops and their neighbours, as one graph over both sides of a scene.
// Paired ops share a node, so one layout serves both sides and they line up.

const MAX_PRODUCERS = 6;
const MAX_CONSUMERS = 3;

/** `focus` lists op indices for each side. At most `limit` of them are drawn. */
function neighbourhood(scene, focus, limit) {
  const nodes = [];
  const nodeOf = scene.sides.map(() => new Map());
  const add = (kind, items, focused = false) => {
    const node = { kind, items, focused };
    items.forEach((item, side) => item && nodeOf[side].set(item, node));
    nodes.push(node);
    return node;
  };

  const wanted = focusedOps(scene, focus);
  const centres = wanted.slice(0, limit).map((ops) => add('op', ops, true));

  /** Upstream through view ops that are not drawn: the tensor reached, and the ops passed. */
  const origin = (side, tensor) => {
    const views = [];
    while (tensor.producer?.view && tensor.producer.inputs.length && !nodeOf[side].has(tensor.producer)) {
      views.unshift(tensor.producer);
      tensor = tensor.producer.inputs[0];
    }
    return { tensor, views };
  };

  const readers = (side, op) => {
    const reached = new Set(op.outputs.flatMap((tensor) => tensor.consumers));
    const folded = (reader) => reader.view && !nodeOf[side].has(reader);
    for (const reader of reached) {
      if (folded(reader)) reader.outputs.forEach((t) => t.consumers.forEach((c) => reached.add(c)));
    }
    return [...reached].filter((reader) => !folded(reader));
  };

  const include = (side, op) => nodeOf[side].has(op) || add('op', scene.across(side, op));
  for (const centre of centres) {
    centre.items.forEach((op, side) => {
      if (!op) return;
      op.inputs.slice(0, MAX_PRODUCERS).forEach((input, at) => {
        const { tensor } = origin(side, input);
        if (tensor.producer) return include(side, tensor.producer);
        if (nodeOf[side].has(tensor)) return;
        // A weight or a constant pairs with the one that feeds the same operand on the other side.
        const twins = centre.items.map((twin, other) => {
          const operand = twin?.inputs[twin.slots.indexOf(op.slots[at])];
          const source = operand && origin(other, operand).tensor;
          return source && !source.producer && !nodeOf[other].has(source) ? source : undefined;
        });
        add('tensor', twins);
      });
      readers(side, op).slice(0, MAX_CONSUMERS).forEach((reader) => include(side, reader));
    });
  }

  const edges = [];
  for (const to of nodes.filter((node) => node.kind === 'op')) {
    const incoming = new Map();
    to.items.forEach((op, side) => {
      for (const input of op?.inputs ?? []) {
        const { tensor, views } = origin(side, input);
        const from = nodeOf[side].get(tensor.producer ?? tensor);
        if (!from) continue;
        if (!incoming.has(from)) incoming.set(from, { from, to, flows: scene.sides.map(() => undefined) });
        incoming.get(from).flows[side] ??= { tensor: input, views };
      }
    });
    edges.push(...incoming.values());
  }

  for (const centre of centres) {
    centre.undrawn = centre.items.map((op, side) => {
      if (!op) return 0;
      const sources = op.inputs.map((input) => origin(side, input).tensor).map((t) => t.producer ?? t);
      return new Set([...sources, ...readers(side, op)].filter((item) => !nodeOf[side].has(item))).size;
    });
  }
  return { nodes, edges, omitted: wanted.length - centres.length };
}

/** Each op with its partner, the most telling first: real work before views, then what came or went. */
function focusedOps(scene, focus) {
  const found = new Map();
  focus.forEach((indices, side) => {
    for (const index of indices) {
      const ops = scene.across(side, scene.sides[side][index]);
      found.set(ops.map((op) => op?.index).join(), ops);
    }
  });
  const dullness = (ops) => 2 * ops.every((op) => !op || op.view) + ops.every(Boolean);
  return [...found.values()].sort((a, b) => dullness(a) - dullness(b));
}
