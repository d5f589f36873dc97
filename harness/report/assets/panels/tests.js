// A case's tests, each with its checks.

import { h } from '../dom.js';
import { fold, logView, mark } from '../widgets.js';

export function testsPanel({ tests }) {
  const urgent = (test) => ['failed', 'broken'].includes(test.state);
  // Findings and measurements have sections of their own, which tell them better.
  const drawn = ({ details }) => details.findings?.length || details.tensors?.length || details.samples?.length;
  const notable = (check) => !['passed', 'replayed', 'skipped'].includes(check.status) && !drawn(check);
  const checkItem = (check) =>
    h(
      'li',
      mark(check.status),
      h('span.quiet', check.kind),
      h('div', check.summary, check.explanation && !drawn(check) && h('pre', check.explanation)),
    );
  return [...tests]
    .sort((a, b) => urgent(b) - urgent(a))
    .map((test) => {
      const heading = [mark(test.state), h('code.says', test.id), h('span.quiet', `${test.seconds.toFixed(1)} s`)];
      const body = () =>
        h(
          'div.body',
          test.gist && h('p.gist', test.gist),
          test.message && logView(test.message),
          test.checks.length > 0 && h('ul.checks', test.checks.map(checkItem)),
          !test.message && !test.checks.length && h('p.quiet', 'Its assertions held.'),
        );
      const explains =
        (urgent(test) && test.message !== '') || test.checks.some((c) => notable(c) && c.status === 'failed');
      const details = fold(`.test.${explains ? 'urgent' : ''}`, heading, body, explains || test.checks.some(notable));
      details.firstChild.dataset.step = '';
      return details;
    });
}
