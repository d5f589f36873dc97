// Error against tolerance for each tensor.

import { h, svg } from '../dom.js';
import { linear } from '../math.js';
import { number, significant } from '../text.js';
import { mark, paged } from '../widgets.js';
import { measurementsView } from './checks.js';

/** The worst tensors first. The bar is error over tolerance, on a log scale. */
function errorChart({ tensors = [], compared = 0 }) {
  if (!tensors.length) return null;
  const [WIDTH, DECADES_BELOW, DECADES_ABOVE] = [240, 4, 2];
  const ratio = ({ error, tolerance }) => {
    if (typeof error !== 'number') return error == null ? 0 : Infinity;
    return error === 0 ? 0 : error / tolerance || 0;
  };
  const scale = linear([-DECADES_BELOW, DECADES_ABOVE], 0, WIDTH);
  const x = (value) => Math.max(0, Math.min(WIDTH, scale(Math.log10(value))));
  const row = (tensor) =>
    h(
      'div.tensor',
      mark(tensor.passed ? 'passed' : 'failed'),
      h('code', tensor.name),
      h('span.figure', significant(tensor.error)),
      h('span.figure', significant(tensor.tolerance)),
      svg(
        'svg.chart',
        { width: WIDTH, height: 14, 'aria-hidden': true },
        svg('rect.track', { y: 4, width: WIDTH, height: 6 }),
        svg(`rect.${tensor.passed ? 'within' : 'beyond'}`, { y: 4, width: x(ratio(tensor)), height: 6 }),
        svg('rect.limit', { x: x(1) - 1, width: 2, height: 14 }),
      ),
      h('span.quiet', tensor.note),
    );
  const titles = ['', 'Tensor', 'Error', 'Tolerance', 'Log scale; the line is the tolerance', ''];
  const worstFirst = [...tensors].sort((a, b) => a.passed - b.passed || ratio(b) - ratio(a) || 0);
  return h(
    'div.tensors',
    h('div.tensor.quiet', titles.map((title, at) => h(`span.${[2, 3].includes(at) ? 'figure' : ''}`, title))),
    paged(worstFirst, row, 10),
    compared > tensors.length && h('p.quiet', `The run kept the ${tensors.length} worst of ${number(compared)}.`),
  );
}

export const numericsPanel = ({ tests }) => measurementsView(tests, 'numerics', errorChart);
