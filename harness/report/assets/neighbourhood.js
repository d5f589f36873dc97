// Choosing what to draw: a few ops and their neighbours, as one graph over both sides of a comparison.
// Paired ops share a node, so one layout serves both sides and they line up.

import { isOp } from './ops.js';

const MAX_PRODUCERS = 6;
const MAX_CONSUMERS = 3;
const MAX_WITH_CONTEXT = 6;

/**
 * `focus` lists op indices for each side, of which about `limit` are drawn. A node has one item
 * for each side: an op, a tensor that no op produces, or nothing.
 */
export function neighbourhood(programs, focus, limit) {
  const graph = new Subgraph(programs);
  const wanted = focusedOps(programs, focus);
  // A place that is only a little too large is better whole.
  const centres = wanted.slice(0, wanted.length > 1.5 * limit ? limit : undefined).map((ops) => graph.add(ops, true));
  // Many ops tell their own story: neighbours that are the same on both sides would only hide it.
  const crowded = centres.length > MAX_WITH_CONTEXT;
  for (const centre of centres) {
    graph.eachOp(centre, (op, side) => {
      for (const slot of op.slots.slice(0, MAX_PRODUCERS)) {
        if (!crowded || !graph.fedAlike(centre, slot)) graph.addSources(centre, slot);
      }
      const readers = crowded && centre.paired ? [] : graph.readers(side, op);
      for (const reader of readers.slice(0, MAX_CONSUMERS)) graph.addOp(side, reader);
    });
  }
  // Where a neighbour reads a centre on one side, show what it reads in its place on the other.
  for (const node of graph.nodes.filter(({ focused }) => !focused)) {
    for (const slot of graph.slots(node)) {
      if (graph.feeders(node, slot).some((from) => from?.focused)) graph.addSources(node, slot);
    }
  }
  graph.overlayReplacements();

  for (const centre of graph.nodes.filter(({ focused }) => focused && !crowded)) {
    centre.undrawn = [];
    graph.eachOp(centre, (op, side) => {
      const around = [...op.inputs.map((input) => graph.origin(side, input).item), ...graph.readers(side, op)];
      centre.undrawn[side] = new Set(around.filter((item) => !graph.nodeOf[side].has(item))).size;
    });
  }
  return { nodes: graph.nodes, edges: graph.edges(), omitted: wanted.length - centres.length };
}

/** The nodes chosen so far. A view op that is not among them is folded into an edge. */
class Subgraph {
  constructor(programs) {
    this.programs = programs;
    this.nodes = [];
    this.nodeOf = programs.sides.map(() => new Map());
  }

  add(items, focused = false) {
    const node = { items, focused, paired: items.every(Boolean) };
    items.forEach((item, side) => item && this.nodeOf[side].set(item, node));
    this.nodes.push(node);
    return node;
  }

  addOp(side, op) {
    if (!this.nodeOf[side].has(op)) this.add(this.programs.across(side, op));
  }

  /** Weights and constants have no partners, so those that feed the same operand are paired. */
  addSources(node, slot) {
    const sources = this.sources(node, slot);
    sources.forEach((item, side) => isOp(item) && this.addOp(side, item));
    const tensors = sources.map((item, side) => (this.nodeOf[side].has(item) ? undefined : item));
    if (tensors.some(Boolean)) this.add(tensors);
  }

  eachOp(node, visit) {
    node.items.forEach((item, side) => isOp(item) && visit(item, side));
  }

  slots(node) {
    return new Set(node.items.filter(isOp).flatMap((op) => op.slots));
  }

  /** What gives a node one of its operands, on each side. */
  sources(node, slot) {
    return node.items.map((op, side) => {
      const input = isOp(op) ? op.inputs[op.slots.indexOf(slot)] : undefined;
      return input && this.origin(side, input).item;
    });
  }

  fedAlike(node, slot) {
    const [was, now] = this.sources(node, slot);
    if (isOp(was)) return this.programs.across(0, was)[1] === now;
    return was?.name === now?.name && was?.layout === now?.layout;
  }

  feeders(node, slot) {
    return this.sources(node, slot).map((item, side) => this.nodeOf[side].get(item));
  }

  folds(side, op) {
    return op?.view && op.inputs.length > 0 && !this.nodeOf[side].has(op);
  }

  origin(side, tensor) {
    const views = [];
    for (; this.folds(side, tensor.producer); [tensor] = tensor.producer.inputs) views.push(tensor.producer);
    return { item: tensor.producer ?? tensor, views: views.reverse() };
  }

  readers(side, op) {
    const consumers = ({ outputs }) => outputs.flatMap((tensor) => tensor.consumers);
    const reached = new Set(consumers(op));
    for (const reader of reached) {
      if (this.folds(side, reader)) for (const next of consumers(reader)) reached.add(next);
    }
    return [...reached].filter((reader) => !this.folds(side, reader));
  }

  /** What went and what came to feed the same operand take one position, still unpaired. */
  overlayReplacements() {
    const pending = [...this.nodes];
    for (const node of pending) {
      for (const slot of this.slots(node)) {
        const [went, came] = this.feeders(node, slot);
        if (!went || !came || went.items[1] || came.items[0]) continue;
        went.items = [went.items[0], came.items[1]];
        went.focused ||= came.focused;
        this.nodeOf[1].set(came.items[1], went);
        this.nodes.splice(this.nodes.indexOf(came), 1);
        pending.push(went);
      }
    }
  }

  /** One edge for each two nodes, with what flows along it on each side, if anything. */
  edges() {
    return this.nodes.flatMap((to) => {
      const incoming = new Map();
      this.eachOp(to, (op, side) => {
        for (const tensor of op.inputs) {
          const { item, views } = this.origin(side, tensor);
          const from = this.nodeOf[side].get(item);
          if (!from) continue;
          if (!incoming.has(from)) incoming.set(from, { from, to, flows: to.items.map(() => undefined) });
          incoming.get(from).flows[side] ??= { tensor, views };
        }
      });
      return [...incoming.values()];
    });
  }
}

/** Each op with its partner, the most telling first: real work before views, then what came or went. */
function focusedOps(programs, focus) {
  const found = new Map();
  focus.forEach((indices, side) => {
    for (const index of indices) {
      const ops = programs.across(side, programs.sides[side][index]);
      found.set(ops.map((op) => op?.index).join(), ops);
    }
  });
  const rank = (ops) => 2 * ops.every((op) => !op || op.view) + ops.every(Boolean);
  return [...found.values()].sort((a, b) => rank(a) - rank(b));
}
