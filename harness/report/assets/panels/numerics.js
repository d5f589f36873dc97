// Where results part, then error against tolerance for each tensor.

import { h, svg } from '../dom.js';
import { number, percent, significant } from '../text.js';
import { mark, paged } from '../widgets.js';
import { measurementsView } from './checks.js';
import { divergenceView } from './divergence.js';

/** The worst tensors first. The bar is the share of the tolerance that the error takes. */
function errorChart({ tensors = [], compared = 0 }) {
  if (!tensors.length) return null;
  const [WIDTH, LIMIT] = [240, 200];
  const ratio = ({ error, tolerance }) => {
    if (typeof error !== 'number') return error == null ? 0 : Infinity;
    return error === 0 ? 0 : error / tolerance || 0;
  };
  const share = (value) => (value <= 1 ? percent(value) : Number.isFinite(value) && `${significant(value)}×`);
  const row = (tensor) =>
    h(
      'div.tensor',
      mark(tensor.passed ? 'passed' : 'failed'),
      h('code', tensor.name),
      h('span.figure', significant(tensor.error)),
      h('span.figure', significant(tensor.tolerance)),
      h('b.figure', typeof tensor.error === 'number' && share(ratio(tensor))),
      svg(
        'svg.chart',
        { width: WIDTH, height: 14, 'aria-hidden': true },
        svg('rect.track', { y: 4, width: WIDTH, height: 6 }),
        svg(`rect.${tensor.passed ? 'within' : 'beyond'}`, {
          y: 4,
          width: Math.min(WIDTH, LIMIT * ratio(tensor)),
          height: 6,
        }),
        svg('rect.limit', { x: LIMIT - 1, width: 2, height: 14 }),
      ),
      h('span.quiet', tensor.note),
    );
  const titles = ['', 'Tensor', 'Error', 'Tolerance', 'Used', 'The line is the tolerance', ''];
  const worstFirst = [...tensors].sort((a, b) => a.passed - b.passed || ratio(b) - ratio(a) || 0);
  return h(
    'div.tensors',
    h(
      'div.tensor.quiet',
      titles.map((title, at) => h(`span.${[2, 3, 4].includes(at) ? 'figure' : ''}`, title)),
    ),
    paged(worstFirst, row, 10),
    compared > tensors.length && h('p.quiet', `The run kept the ${tensors.length} worst of ${number(compared)}.`),
  );
}

export const numericsPanel = ({ tests, address }) =>
  measurementsView(tests, 'numerics', (details) => [
    details.divergence && divergenceView(details.divergence, address.case),
    errorChart(details),
  ]);
