// A small layered layout, top to bottom (Sugiyama's steps, each in its simplest form).
// It is meant for tens of nodes. Unconnected parts are stacked, as a panel is narrow and tall.

import { largest, smallest, sum } from './math.js';

const LAYER_GAP = 42;
const NODE_GAP = 14;
const PART_GAP = 30;
const MARGIN = 16;
const SWEEPS = 8;

/** Nodes come with `width` and `height`, and get a centre `x`, `y`. Edges get their `bends`. */
export function layOut({ nodes, edges }) {
  let top = MARGIN;
  const parts = connectedParts(nodes, edges).map((members) => {
    const layers = layered(
      members,
      edges.filter((edge) => members.includes(edge.from)),
    );
    reduceCrossings(layers);
    align(layers);
    for (const layer of layers) {
      const height = largest(layer.map((node) => node.height));
      for (const node of layer) Object.assign(node, { y: top + height / 2, layerHeight: height });
      top += height + LAYER_GAP;
    }
    top += PART_GAP - LAYER_GAP;
    const all = layers.flat();
    const left = smallest(all.map((node) => node.x - node.width / 2));
    return { all, left, width: largest(all.map((node) => node.x + node.width / 2)) - left };
  });
  const width = largest([0, ...parts.map((part) => part.width)]) + 2 * MARGIN;
  for (const part of parts) {
    for (const node of part.all) node.x += (width - part.width) / 2 - part.left;
  }
  return { width, height: Math.max(0, top - PART_GAP + MARGIN) };
}

function connectedParts(nodes, edges) {
  const unplaced = new Set(nodes);
  const parts = [];
  for (const start of unplaced) {
    const part = new Set([start]);
    for (const node of part) {
      unplaced.delete(node);
      for (const { from, to } of edges) if (from === node || to === node) part.add(from).add(to);
    }
    parts.push([...part]);
  }
  return parts;
}

/** Nodes in layers, with a thin stand-in wherever an edge crosses a layer. */
function layered(nodes, edges) {
  // Two ops that swapped places make a cycle in the joined graph: such an edge is left to run back.
  const order = [];
  const waiting = new Set(nodes);
  while (waiting.size) {
    const ready = (node) => !edges.some(({ from, to }) => to === node && waiting.has(from));
    const next = [...waiting].find(ready) ?? [...waiting][0];
    waiting.delete(next);
    order.push(Object.assign(next, { above: [], below: [], turn: order.length }));
  }
  const forward = edges.filter(({ from, to }) => from.turn < to.turn);
  for (const node of order) {
    node.layer = largest([0, ...forward.filter((e) => e.to === node).map((e) => e.from.layer + 1)]);
  }
  // A weight belongs just above its first reader, not at the top.
  for (const node of [...order].reverse()) {
    const readers = forward.filter((edge) => edge.from === node).map((edge) => edge.to.layer);
    if (readers.length) node.layer = smallest(readers) - 1;
  }

  const layers = [];
  const enter = (node) => (layers[node.layer] ??= []).push(node);
  nodes.forEach(enter);
  for (const edge of edges) edge.bends = [];
  for (const edge of forward) {
    for (let layer = edge.from.layer + 1; layer < edge.to.layer; layer++) {
      edge.bends.push({ layer, width: 0, height: 0, above: [], below: [] });
    }
    edge.bends.forEach(enter);
    [edge.from, ...edge.bends, edge.to].reduce((upper, lower) => {
      upper.below.push(lower);
      lower.above.push(upper);
      return lower;
    });
  }
  return layers.filter(Boolean);
}

/** Down and up in turn, each node looking at the layer just visited. */
function sweep(layers, visit) {
  for (let pass = 0; pass < SWEEPS; pass++) {
    const down = pass % 2 === 0;
    for (const layer of down ? layers : [...layers].reverse()) {
      const pull = (node) => {
        const neighbours = down ? node.above : node.below;
        return neighbours.length ? sum(neighbours.map((n) => n.x)) / neighbours.length : node.x;
      };
      visit(layer, pull);
    }
  }
}

function reduceCrossings(layers) {
  const renumber = (layer) => layer.forEach((node, at) => (node.x = (at + 0.5) / layer.length));
  layers.forEach(renumber);
  sweep(layers, (layer, pull) => renumber(layer.sort((a, b) => pull(a) - pull(b))));
}

/** Each node moves as near to its neighbours as the order allows, inside the widest layer. */
function align(layers) {
  const span = (layer) => sum(layer.map((node) => node.width + NODE_GAP));
  const room = largest(layers.map(span));
  const place = (layer, wish) => {
    // Nodes that would overlap move as one block (pool adjacent violators).
    const blocks = [];
    let packed = 0;
    for (const node of layer) {
      node.packed = packed + (node.width + NODE_GAP) / 2;
      packed += node.width + NODE_GAP;
      let block = { members: [node], total: wish(node) - node.packed };
      const shift = ({ total, members }) => total / members.length;
      while (blocks.length && shift(blocks.at(-1)) > shift(block)) {
        const last = blocks.pop();
        block = { members: [...last.members, ...block.members], total: last.total + block.total };
      }
      blocks.push(block);
    }
    for (const { members, total } of blocks) {
      const shift = Math.min(Math.max(total / members.length, 0), room - packed);
      for (const node of members) node.x = node.packed + shift;
    }
  };
  for (const layer of layers) place(layer, () => room / 2);
  sweep(layers, place);
}
