// Choosing what to draw: a few ops and their neighbours, as one graph over both programs.
// Paired items share a node, so one layout serves both sides and they line up.

import { isOp } from './ops.js';
import { distinct, isRewired, isView, origin, readersOf, sourceOf } from './pairing.js';

const MAX_PRODUCERS = 6;
const MAX_CONSUMERS = 3;
const MAX_WITH_CONTEXT = 6;

/**
 * `focus` lists ops, each with its partner, of which about `limit` are drawn. Gives the nodes and
 * edges, with the ops of `focus` and their neighbours that were left out.
 */
export function neighbourhood(programs, focus, limit) {
  const graph = new Subgraph(programs);
  // Real work goes before views, and what came or went before what stayed.
  const rank = (ops) => 2 * ops.every((op) => !op || op.view) + ops.every(Boolean);
  const omitted = [...focus].sort((a, b) => rank(a) - rank(b));
  // A place that is only a little too large is better whole.
  const centres = omitted.splice(0, focus.length > 1.5 * limit ? limit : Infinity).map((ops) => graph.add(ops, true));
  // Among many ops, neighbours that are the same on both sides would hide the change.
  const crowded = centres.length > MAX_WITH_CONTEXT;
  for (const centre of centres) {
    graph.eachOp(centre, (op, side) => {
      for (const slot of op.slots.slice(0, MAX_PRODUCERS)) {
        if (!crowded || isRewired(programs, centre.items, slot, graph.folds)) graph.addSources(centre, slot);
      }
      const readers = crowded && centre.paired ? [] : readersOf(op, graph.folds);
      for (const reader of readers.slice(0, MAX_CONSUMERS)) graph.addItem(side, reader);
    });
  }
  // Where a neighbour reads a centre on one side, show what it reads in its place on the other.
  for (const node of graph.nodes.filter(({ focused }) => !focused)) {
    for (const slot of graph.slots(node)) {
      if (graph.feeders(node, slot).some((from) => from?.focused)) graph.addSources(node, slot);
    }
  }
  for (const ops of omitted) {
    const neighbour = graph.nodeOf.get(ops.find(Boolean));
    if (neighbour) neighbour.focused = true;
  }

  const undrawn = [];
  const isAccountedFor = (item) => graph.nodeOf.has(item) || omitted.some((ops) => ops.includes(item));
  for (const centre of centres) {
    graph.eachOp(centre, (op, side) => {
      const around = [...op.inputs.map((input) => origin(input, graph.folds).item), ...readersOf(op, graph.folds)];
      undrawn.push(...around.filter((item) => !isAccountedFor(item)).map((item) => programs.across(side, item)));
    });
  }
  graph.overlayReplacements();
  return {
    nodes: graph.nodes,
    edges: graph.edges(),
    omitted: omitted.filter((ops) => !graph.nodeOf.has(ops.find(Boolean))),
    omittedNeighbours: distinct(undrawn),
  };
}

/** The nodes chosen so far. Each has `items`: an op, a source or nothing for each side. */
class Subgraph {
  constructor(programs) {
    this.programs = programs;
    this.nodes = [];
    this.nodeOf = new Map();
    /** A view op that has no node is folded into an edge. */
    this.folds = (op) => isView(op) && !this.nodeOf.has(op);
  }

  add(items, focused = false) {
    const node = { items, focused, paired: items.every(Boolean) };
    for (const item of items.filter(Boolean)) this.nodeOf.set(item, node);
    this.nodes.push(node);
    return node;
  }

  addItem(side, item) {
    if (item && !this.nodeOf.has(item)) this.add(this.programs.across(side, item));
  }

  addSources(node, slot) {
    node.items.forEach((op, side) => this.addItem(side, sourceOf(op, slot, this.folds)));
  }

  eachOp(node, visit) {
    node.items.forEach((item, side) => isOp(item) && visit(item, side));
  }

  slots(node) {
    return new Set(node.items.filter(isOp).flatMap((op) => op.slots));
  }

  /** The node that gives another one of its operands, on each side. */
  feeders(node, slot) {
    return node.items.map((op) => this.nodeOf.get(sourceOf(op, slot, this.folds)));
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
        this.nodeOf.set(came.items[1], went);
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
          const { item, views } = origin(tensor, this.folds);
          const from = this.nodeOf.get(item);
          if (!from) continue;
          if (!incoming.has(from)) incoming.set(from, { from, to, flows: to.items.map(() => undefined) });
          incoming.get(from).flows[side] ??= { tensor, views };
        }
      });
      return [...incoming.values()];
    });
  }
}
