// The pipeline picture: IPUs down, stages across. Bars and arrows are sized by FLOPs and bytes.
// All text is inside the boxes and all arrows run between them. The figures come from `pipeline.py`.

import { fill, h, svg } from '../dom.js';
import { opButton, openInspector } from '../inspector.js';
import { largest } from '../math.js';
import { clip, number, plural, quantity, signed, size } from '../text.js';
import { paged } from '../widgets.js';

const GAP = 22;
const WIDEST_ARROW = 5;

export function pipelinePanel({ before, after, program, paired }) {
  if (!program) return null;
  const pipelines = paired ? [before.pipeline, after.pipeline] : [after.pipeline];
  if (pipelines.every(({ cells }) => cells.length < 2)) return null;
  const programs = paired ?? program;
  const cells = joined(
    pipelines.map((one) => one.cells),
    (cell) => [cell.ipu, cell.column],
  );
  const copies = joined(
    pipelines.map((one) => one.copies),
    (copy) => [copy.from, copy.to],
  );
  const order = (value) => (typeof value === 'number' ? value : 1e9 + (value?.length ?? 0));
  const [ipus, columns] = [0, 1].map((at) =>
    [...new Set(cells.map(({ key }) => key[at]))].sort((a, b) => order(a) - order(b)),
  );
  const ipuName = (ipu) => (ipu === null ? 'All' : `IPU ${ipu}`);
  const columnName = (column) => (typeof column === 'number' ? `${after.pipeline.columns} ${column}` : column);
  const placeName = ([ipu, column]) => `${ipuName(ipu)}, ${columnName(column)}`;
  const at = (element, row, column) => {
    element.style.gridArea = `${row + 2} / ${column + 2}`;
    return element;
  };

  const most = (items, field) => largest([1, ...items.flatMap((item) => figures(item, field))]);
  const bar = (cell, field) => {
    const shares = figures(cell, field).map((value) => `${(100 * value) / most(cells, field)}%`);
    const tick = shares[0] !== shares.at(-1) && h('i.was', { style: `left: ${shares[0]}` });
    return h('div.meter', h(`i.${field}`, { style: `width: ${shares.at(-1)}` }), tick);
  };
  const copyButton = (copy) => {
    const text = [
      `→ ${ipuName(copy.key[1][0])}: `,
      copy.sides.at(-1) ? figure(copy, 'bytes', size) : ['gone', change(copy, 'bytes', size)],
    ];
    return tensorsButton(
      `.copy.${presence(copy)}`,
      text,
      programs,
      copy,
      `Copied from ${copy.key.map(placeName).join(' to ')}`,
    );
  };
  const boxOf = (cell) => {
    const stashes = [
      figure(cell, 'count', (count) => plural(count, 'stash', 'stashes'), number),
      h('div', figure(cell, 'stash', size)),
    ];
    return h(
      `div.cell.${presence(cell)}`,
      h(
        'b',
        figure(cell, 'ops', (count) => plural(count, 'op'), number),
      ),
      figures(cell, 'flops').some(Boolean) &&
        h(
          'div',
          figure(cell, 'flops', (flops) => `${quantity(flops)} FLOPs`, quantity),
          bar(cell, 'flops'),
        ),
      figures(cell, 'count').some(Boolean) &&
        tensorsButton('.stashes', [stashes, bar(cell, 'stash')], programs, cell, `Stashed on ${placeName(cell.key)}`),
      copies.filter(({ key }) => String(key[0]) === String(cell.key)).map(copyButton),
    );
  };
  const boxes = new Map(
    cells.map((cell) => [String(cell.key), at(boxOf(cell), ipus.indexOf(cell.key[0]), columns.indexOf(cell.key[1]))]),
  );

  const arrows = svg('svg', { 'aria-hidden': true });
  const grid = h(
    'div.stages',
    { style: `grid-template-columns: auto repeat(${columns.length}, minmax(104px, 190px)); gap: ${GAP}px` },
    columns.map((column, nth) => at(h('b.axis', columnName(column)), -1, nth)),
    ipus.map((ipu, nth) => at(h('b.axis', ipuName(ipu)), nth, -1)),
    [...boxes.values()],
    arrows,
  );
  const drawArrow = (copy) => {
    const neighbours = copies.filter(({ key }) => key[0][1] === copy.key[0][1]);
    const lane = (neighbours.indexOf(copy) + 1) / (neighbours.length + 1) - 0.5;
    const thickness = 1.25 + ((WIDEST_ARROW - 1.25) * figures(copy, 'bytes').at(-1)) / most(copies, 'bytes');
    return arrow(...copy.key.map((key) => boxes.get(String(key))), lane, thickness, presence(copy));
  };
  new ResizeObserver(() => fill(arrows, copies.map(drawArrow))).observe(grid);
  const key = [
    [h('i.swatch.flops'), 'FLOPs, ', h('i.swatch.stash'), 'stashed bytes and ', h('i.swatch'), 'bytes copied,'],
    ' for one micro batch or update. Click a stash or a copy for its tensors.',
    paired && ' Signed figures are the change; a tick on a bar is where it ended before.',
  ];
  return h('div.canvas', grid, h('p.quiet', key));
}

/** Each key of the lists, with its item or nothing on each side. */
function joined(lists, keyOf) {
  const items = new Map();
  lists.forEach((list, side) => {
    for (const item of list) {
      const id = JSON.stringify(keyOf(item));
      if (!items.has(id)) items.set(id, { key: keyOf(item), sides: lists.map(() => undefined) });
      items.get(id).sides[side] = item;
    }
  });
  return [...items.values()];
}

const figures = ({ sides }, field) => sides.map((side) => side?.[field] ?? 0);
const presence = ({ sides }) => (sides.every(Boolean) ? '' : sides[0] ? 'removed' : 'added');
const figure = (item, field, format, formatChange = format) => [
  format(figures(item, field).at(-1)),
  change(item, field, formatChange),
];

function change(item, field, format) {
  const values = figures(item, field);
  const difference = values.at(-1) - values[0];
  return difference !== 0 && [' ', h('span.differs', signed(difference, format))];
}

/** Opens the tensors that a cell stashes, or that a copy carries, on each side. */
function tensorsButton(classes, text, programs, { sides }, title) {
  const list = (item, side) => {
    const row = ([name, bytes, index]) =>
      h(
        'li',
        h('b', name),
        h('div', size(bytes), ' ', index !== null && opButton(programs, side, programs.sides[side][index])),
      );
    const tensors = item?.tensors ?? [];
    return h(
      'div.items',
      h('h3', `${plural(tensors.length, 'tensor')} in ${programs.labels[side]}`),
      paged(tensors, row),
    );
  };
  const names = sides.findLast(Boolean).tensors.map(([name]) => name);
  const onclick = () => openInspector(title, null, sides.map(list).reverse());
  return h(`button.link${classes}`, { onclick, title: clip(names.join('\n'), 400) }, text);
}

/** Out of the right side of one box and along the gaps. `lane`, from -0.5 to 0.5, keeps arrows apart. */
function arrow(from, to, lane, thickness, state) {
  const right = (box) => box.offsetLeft + box.offsetWidth;
  const level = (box) => box.offsetTop + box.offsetHeight * (0.5 + lane / 2);
  const offset = GAP * (0.4 + lane / 2);
  const tip = 4 + thickness / 2;
  const sameColumn = from.offsetLeft === to.offsetLeft;
  const adjacent = sameColumn || Math.abs(to.offsetLeft - right(from) - GAP) < 2;
  const detour = adjacent ? '' : `V${to.offsetTop - offset}H${to.offsetLeft - GAP + offset}`;
  const [endX, back] = sameColumn ? [right(to), tip] : [to.offsetLeft, -tip];
  return svg(
    `g.arrow.${state}`,
    svg('path', {
      d: `M${right(from)} ${level(from)}h${offset}${detour}V${level(to)}H${endX + back}`,
      'stroke-width': thickness,
    }),
    svg('path.tip', { d: `M${endX} ${level(to)}l${back} ${-tip}v${2 * tip}z` }),
  );
}
