// Live memory over the step, and the largest tensors at its peak.

import { h, svg } from '../dom.js';
import { opButton } from '../inspector.js';
import { largest, linear } from '../math.js';
import { briefLayout } from '../ops.js';
import { plural, size } from '../text.js';
import { fold } from '../widgets.js';

const [LEFT, RIGHT, TOP, BOTTOM] = [70, 670, 8, 120];
/** A smaller change in the peak leaves the panel folded. */
const NOTABLE = 0.01;

export function memoryPanel({ before, after, program, paired }) {
  const now = after?.memory;
  if (!program || !now?.bytes) return null;
  // Peaks of different levels cannot be compared.
  const was = paired && before.memory?.over === now.over ? before.memory : null;
  const programs = paired ?? program;
  const side = programs.sides.length - 1;
  const opLink = (index) => index !== null && opButton(programs, side, programs.sides[side][index]);
  const heading = h(
    'span.says',
    `An estimated ${size(now.bytes)} at the peak`,
    now.ipu !== null && `, on IPU ${now.ipu}`,
    was && was.bytes !== now.bytes && ` (was ${size(was.bytes)})`,
  );
  const row = ([name, dtype, shape, bytes, producer]) =>
    h(
      'tr',
      h('td.figure', size(bytes)),
      h('td', h('code', briefLayout({ dtype, shape }))),
      h('td', name, ' ', opLink(producer)),
    );
  const body = () =>
    h(
      'div.body.peak',
      memoryChart(was, now),
      h(
        'div',
        h('p.quiet', `The largest of ${plural(now.count, 'tensor')} live at the peak`, now.op !== null && [', in ', opLink(now.op)]),
        h('table', h('tbody', now.tensors.map(row))),
      ),
    );
  return fold('.measurement', heading, body, Boolean(was) && Math.abs(now.bytes - was.bytes) > NOTABLE * was.bytes);
}

function memoryChart(was, now) {
  const top = largest([was?.bytes ?? 0, now.bytes]);
  const y = linear([0, top], BOTTOM, TOP);
  const steps = ({ points }) => {
    const x = linear([0, points.length], LEFT, RIGHT);
    return `M${LEFT} ${BOTTOM}${points.map((bytes, at) => `V${y(bytes)}H${x(at + 1)}`).join('')}V${BOTTOM}`;
  };
  return svg(
    'svg.chart',
    { viewBox: `0 0 ${RIGHT + 10} ${BOTTOM + 20}`, role: 'img', 'aria-label': 'Live memory over the step' },
    svg('path.live', { d: steps(now) }),
    was && svg('path.was-live', { d: steps(was) }),
    svg('text.end', { x: LEFT - 6, y: TOP + 4 }, size(top)),
    svg('text.end', { x: LEFT - 6, y: BOTTOM }, '0'),
    svg('text', { x: LEFT, y: BOTTOM + 15 }, `first ${now.over}`),
    was && svg('text.middle', { x: (LEFT + RIGHT) / 2, y: BOTTOM + 15 }, 'The dashed line is before'),
    svg('text.end', { x: RIGHT, y: BOTTOM + 15 }, `last ${now.over}`),
  );
}
