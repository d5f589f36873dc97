// A neighbourhood as SVG: one picture for each side, sharing a layout and a scroll position.

import { buttonProperties, h, svg } from './dom.js';
import { saveDot } from './dot.js';
import { inspectList, inspectOp, inspectTensor, listButton, opKey } from './inspector.js';
import { LINE_HEIGHT, measure, stateOf } from './labels.js';
import { layOut } from './layout.js';
import { neighbourhood } from './neighbourhood.js';
import { SIGNS, isOp } from './ops.js';
import { plural } from './text.js';

const FIRST_OPS = 16;
const MAX_OPS = 128;
const SMALLEST_SCALE = 0.75;
const SHORT_HEIGHT = 400;

/**
 * Draws `focus`, a list of ops, each with its partner. `options` may have `describe(op)`, the line
 * that tells what changed, and `onChoose(ops)`, to be called on a click in place of the inspector.
 */
export function drawing(programs, focus, options = {}) {
  const { limit = FIRST_OPS, describe, onChoose = (ops) => inspectOp(programs, ops) } = options;
  const graph = neighbourhood(programs, focus, limit);
  for (const node of graph.nodes) measure(node, describe);
  const extent = layOut(graph);

  const choose = (item, side) => {
    const items = programs.across(side, item);
    if (isOp(item)) onChoose(items);
    else inspectTensor(programs, items);
  };
  const panels = programs.sides.map((_, side) => {
    const picture = svg(
      'svg',
      { viewBox: `0 0 ${extent.width} ${extent.height}`, role: 'group', 'aria-label': programs.labels[side] },
      graph.edges.map((edge) => edgeShape(edge, side)),
      foldedViews(programs, graph.edges, side),
      [...graph.nodes].sort((a, b) => a.y - b.y || a.x - b.x).map((node) => nodeShape(programs, node, side, choose)),
    );
    picture.style.maxWidth = `${extent.width}px`;
    return h('div.canvas', picture);
  });
  for (const panel of panels) {
    panel.onscroll = () => panels.forEach((other) => (other.scrollLeft = panel.scrollLeft));
    new ResizeObserver(() => (panel.scrollLeft = (panel.scrollWidth - panel.clientWidth) / 2)).observe(panel);
  }

  const { omitted, omittedNeighbours } = graph;
  const wider = () => whole.replaceWith(drawing(programs, focus, { ...options, limit: limit * 2 }));
  const captions = programs.labels.map((label, side) => [h('b', ['Before', 'After'][side]), label]);
  const whole = h(
    `div.drawing.${extent.height < SHORT_HEIGHT ? 'short' : ''}`,
    { style: `--narrowest: ${extent.width * SMALLEST_SCALE}px` },
    h(
      'div.panels',
      panels.map((panel, side) => h('figure', panels.length > 1 && h('figcaption', captions[side]), panel)),
    ),
    h(
      'p.quiet',
      omitted.length + omittedNeighbours.length > 0 && 'Not drawn:',
      omitted.length > 0 && listButton(programs, `${plural(omitted.length, 'op')} of this place`, omitted),
      omittedNeighbours.length > 0 &&
        listButton(programs, plural(omittedNeighbours.length, 'neighbour'), omittedNeighbours),
      omitted.length > 0 && limit < MAX_OPS && h('button', { onclick: wider }, 'Draw more'),
      h('button.link.dot', { onclick: () => saveDot(programs, graph) }, 'Save as DOT'),
    ),
  );
  return whole;
}

function nodeShape(programs, node, side, choose) {
  const { width, height } = node;
  const item = node.items[side];
  const transform = `translate(${node.x - width / 2} ${node.y - height / 2})`;
  const box = svg('rect', { width, height, rx: item && !isOp(item) ? 16 : 5 });
  if (!item) return svg('g.ghost', { transform }, box);
  const lines = node.lines[side];
  const top = (height - lines.length * LINE_HEIGHT) / 2 + 10.5;
  const state = stateOf(node, side);
  const label = [state in SIGNS && state, item.type, item.name].filter(Boolean).join(' ');
  return svg(
    `g.node.${isOp(item) ? 'op' : 'source'}.${state}.${node.focused && isOp(item) ? '' : 'context'}`,
    {
      transform,
      'data-op': isOp(item) && opKey(programs, side, item),
      ...buttonProperties(label, () => choose(item, side)),
    },
    svg('title', label),
    box,
    lines.map(({ text, title, differs }, at) =>
      svg(
        `text.${title ? 'title' : ''}.${differs ? 'differs' : ''}`,
        { x: width / 2, y: top + at * LINE_HEIGHT },
        text,
      ),
    ),
  );
}

/** Where an edge leaves and enters each layer. Ends lean towards where they are going. */
function route({ from, to, bends }) {
  const lean = (node, towards) => {
    const reach = node.width / 2 - 16;
    return node.x + Math.max(-reach, Math.min(reach, (towards.x - node.x) * 0.3));
  };
  const stops = bends.map((bend) => [bend.x, bend.y - bend.layerHeight / 2, bend.y + bend.layerHeight / 2]);
  return [
    [lean(from, bends[0] ?? to), from.y + from.height / 2, from.y + from.layerHeight / 2],
    ...stops,
    [lean(to, bends.at(-1) ?? from), to.y - to.layerHeight / 2, to.y - to.height / 2],
  ];
}

function edgeShape(edge, side) {
  const flow = edge.flows[side];
  if (!flow) return null;
  const stops = route(edge);
  const path = stops.map(([x, enter, leave], at) => {
    if (!at) return `M${x} ${enter}V${leave}`;
    const [lastX, , lastY] = stops[at - 1];
    const middle = (lastY + enter) / 2;
    return `C${lastX} ${middle} ${x} ${middle - 4} ${x} ${enter - 4}V${leave}`;
  });
  const [tipX, , tipY] = stops.at(-1);
  const kept = edge.flows.every(Boolean) && edge.from.paired && edge.to.paired;
  const state = kept ? '' : ['removed', 'added'][side];
  return svg(
    `g.edge.${state}`,
    svg('title', `${flow.tensor.name} ${flow.tensor.layout}`),
    svg('path', { d: path.join('') }),
    svg('path.tip', { d: `M${tipX} ${tipY}l-3.5 -6h7z` }),
  );
}

/** A pill on the last stretch of each edge that hides views, slid along it to clear the others. */
function foldedViews(programs, edges, side) {
  const [WIDTH, HEIGHT] = [44, 14];
  const taken = [];
  const clear = ([x, y]) => taken.every(([a, b]) => Math.abs(x - a) > WIDTH || Math.abs(y - b) >= HEIGHT);
  return edges
    .filter((edge) => edge.flows[side]?.views.length)
    .map((edge) => {
      const { views } = edge.flows[side];
      const [[fromX, , fromY], [toX, toY]] = route(edge).slice(-2);
      const spots = [0.45, 0.2, 0.7, 0.1, 0.82].map((t) => [
        fromX + (toX - fromX) * t * t * (3 - 2 * t),
        fromY + (toY - fromY) * t,
      ]);
      taken.push(spots.find(clear) ?? spots[0]);
      const label = plural(views.length, 'view');
      const open = () =>
        inspectList(
          programs,
          plural(views.length, 'view op'),
          views.map((op) => programs.across(side, op)),
        );
      return svg(
        'g.views',
        { transform: `translate(${taken.at(-1)})`, ...buttonProperties(`${label}, folded`, open) },
        svg('title', views.map((op) => op.type).join(' → ')),
        svg('rect', { x: -WIDTH / 2, y: -HEIGHT / 2, width: WIDTH, height: HEIGHT, rx: HEIGHT / 2 }),
        svg('text', { y: 3.2 }, label),
      );
    });
}
