// The pipeline picture: IPUs down, stages across. Bars and arrows are sized by FLOPs and bytes.
// The figures come from `pipeline.py`.

import { h, svg } from '../dom.js';
import { largest } from '../math.js';
import { number, plural, quantity, signed, size } from '../text.js';

const CELL = { width: 152, height: 96, gapX: 40, gapY: 24, left: 52, top: 24 };
const WIDEST_ARROW = 9;

export function pipelinePanel(view) {
  const [before, after] = [view.before?.pipeline, view.after?.pipeline];
  if (![before, after].some((pipeline) => pipeline?.cells.length > 1)) return null;
  const cells = joined(before?.cells, after.cells, (cell) => [cell.ipu, cell.column]);
  const copies = joined(before?.copies, after.copies, (copy) => [copy.from, copy.to]);
  const axis = (at) => {
    const used = [...cells.map(({ key }) => key), ...copies.flatMap(({ key }) => key)].map((key) => key[at]);
    const order = (value) => (typeof value === 'number' ? value : 1e9 + (value?.length ?? 0));
    return [...new Set(used)].sort((a, b) => order(a) - order(b));
  };
  const [ipus, columns] = [axis(0), axis(1)];
  const corner = ([ipu, column]) => [
    CELL.left + columns.indexOf(column) * (CELL.width + CELL.gapX),
    CELL.top + ipus.indexOf(ipu) * (CELL.height + CELL.gapY),
  ];
  const most = (items, field) =>
    largest([1, ...items.flatMap(({ was, now }) => [was?.[field] ?? 0, now?.[field] ?? 0])]);
  const scales = { flops: most(cells, 'flops'), stash: most(cells, 'stash') };
  const width = CELL.left + columns.length * (CELL.width + CELL.gapX) - CELL.gapX / 2;
  const height = CELL.top + ipus.length * (CELL.height + CELL.gapY) - CELL.gapY + 2;

  const picture = svg(
    'svg.pipeline',
    { viewBox: `0 0 ${width} ${height}`, role: 'group', 'aria-label': 'IPUs by stages' },
    ipus.map((ipu) => {
      const y = corner([ipu])[1];
      return [
        svg('rect.lane', { y, width, height: CELL.height, rx: 6 }),
        svg('text.axis', { x: 8, y: y + CELL.height / 2 + 4 }, ipu === null ? 'All' : `IPU ${ipu}`),
      ];
    }),
    columns.map((column) => {
      const title = typeof column === 'number' ? `${after.columns} ${column}` : column;
      return svg('text.axis', { x: corner([null, column])[0], y: 14 }, title);
    }),
    cells.map((cell) => pipelineCell(cell, corner(cell.key), scales, Boolean(before))),
    copies.map((copy) => pipelineCopy(copy, copy.key.map(corner), most(copies, 'bytes'), Boolean(before))),
  );
  picture.style.maxWidth = `${width}px`;
  picture.style.minWidth = `${width * 0.7}px`;
  const key = [
    [h('i.swatch.flops'), 'FLOPs, ', h('i.swatch.stash'), 'stashed bytes and ', h('i.swatch'), 'bytes copied,'],
    ' for one micro batch or update.',
    before && ' Signed figures are the change; a tick on a bar is where it ended before.',
  ];
  return h('div.canvas', picture, h('p.quiet', key));
}

function joined(before = [], after, keyOf) {
  const items = new Map();
  for (const [when, list] of Object.entries({ was: before, now: after })) {
    for (const item of list) {
      const id = JSON.stringify(keyOf(item));
      items.set(id, { ...items.get(id), key: keyOf(item), [when]: item });
    }
  }
  return [...items.values()];
}

function change({ was, now }, field, format, compared) {
  const difference = (now?.[field] ?? 0) - (was?.[field] ?? 0);
  return compared && difference !== 0 && svg('tspan.differs', ` ${signed(difference, format)}`);
}

function pipelineCell(cell, [x, y], scales, compared) {
  const { was, now } = cell;
  const room = CELL.width - 20;
  const bar = (field, describe, format, top) => {
    const length = (side) => (room * (side?.[field] ?? 0)) / scales[field];
    if (!length(was) && !length(now)) return null;
    return [
      svg('text', { x: 10, y: top }, describe(now?.[field] ?? 0)),
      svg('text.value', { x: room + 10, y: top }, change(cell, field, format, compared)),
      svg('rect.track', { x: 10, y: top + 4, width: room, height: 5 }),
      length(now) > 0 && svg(`rect.${field}`, { x: 10, y: top + 4, width: Math.max(2, length(now)), height: 5 }),
      was && length(was) !== length(now) && svg('rect.was', { x: 9 + length(was), y: top + 2, width: 2, height: 9 }),
    ];
  };
  const state = compared && !(was && now) ? (was ? 'removed' : 'added') : '';
  const stashes = (now?.stashes > 0 || was?.stashes > 0) && plural(now?.stashes ?? 0, 'stash', 'stashes');
  return svg(
    `g.cell.${state}`,
    { transform: `translate(${x} ${y})` },
    svg('rect.box', { width: CELL.width, height: CELL.height, rx: 6 }),
    svg('text.title', { x: 10, y: 18 }, plural(now?.ops ?? 0, 'op'), change(cell, 'ops', number, compared)),
    bar('flops', (flops) => `${quantity(flops)} FLOPs`, quantity, 38),
    bar('stash', size, size, 63),
    svg('text', { x: 10, y: 87 }, stashes, change(cell, 'stashes', number, compared)),
  );
}

function pipelineCopy(copy, [[fromX, fromY], [toX, toY]], mostBytes, compared) {
  const bytes = copy.now?.bytes ?? 0;
  const thickness = 1.25 + ((WIDEST_ARROW - 1.25) * bytes) / mostBytes;
  const tip = 4 + thickness / 2;
  const state = compared && !(copy.was && copy.now) ? (copy.was ? 'removed' : 'added') : '';
  // An arrow leaves by the side that faces its IPU, and turns into the next column if it must.
  const down = toY > fromY ? 1 : -1;
  const straight = fromX === toX;
  const x = fromX + CELL.width * (straight ? 0.5 - 0.25 * down : 0.85);
  const y = fromY + (down > 0 ? CELL.height : 0);
  const [endX, endY] = straight ? [x, toY + (down > 0 ? 0 : CELL.height)] : [toX, toY + CELL.height / 2];
  const onward = toX > fromX ? 1 : -1;
  const tipX = onward > 0 || straight ? endX : endX + CELL.width;
  const shaft = straight ? `V${endY - down * tip}` : `Q${x} ${endY} ${tipX - onward * tip} ${endY}`;
  const head = straight ? `l${-tip} ${-down * tip}h${2 * tip}` : `l${-onward * tip} ${-tip}v${2 * tip}`;
  return svg(
    `g.copy.${state}`,
    svg('title', `${plural(copy.now?.tensors ?? 0, 'tensor')} copied, ${number(bytes)} bytes`),
    svg('path', { d: `M${x} ${y}${shaft}`, 'stroke-width': thickness }),
    svg('path.tip', { d: `M${tipX} ${endY}${head}z` }),
    svg(
      'text',
      { x: x - tip - 3, y: y + (down * CELL.gapY) / 2 + 4 },
      size(bytes),
      change(copy, 'bytes', size, compared),
    ),
  );
}
