// The list of checks that the Numerics and Speed panels share.

import { INDEX } from '../data.js';
import { h } from '../dom.js';
import { fold, mark } from '../widgets.js';

/** Each check of one kind. Those that passed are folded, unless there is nothing else to see. */
export function measurementsView(tests, kind, chart) {
  const checks = tests.flatMap(({ id, checks }) => checks.filter((c) => c.kind === kind).map((c) => ({ ...c, id })));
  const rank = ({ status }) => Object.keys(INDEX.states).indexOf(status);
  const hasChart = ({ details }) => details.tensors?.length > 0 || details.samples?.length > 0;
  const first = checks.sort((a, b) => rank(a) - rank(b)).find(hasChart);
  // A table of tensors has already said what the explanation of a failure says.
  const notes = (text, { tensors }) =>
    tensors?.length ? fold('.quiet', 'As text', () => h('pre', text)) : h('pre', text);
  return checks.map((check) => {
    const { id, status, summary, details, explanation } = check;
    const heading = [mark(status), h('span.says', summary), h('code.quiet', { title: id }, id.split('::').at(-1))];
    if (!hasChart(check) && !explanation) return h('div.measurement', h('p', heading));
    const body = () => h('div.body', chart(details), explanation && notes(explanation, details));
    const folded = fold('.measurement', heading, body, status === 'failed' || check === first);
    folded.firstChild.dataset.step = '';
    return folded;
  });
}
