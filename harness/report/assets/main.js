// The entry point: connects the controls that come ready in the page, and shows the first view.

import { saveCsv } from './csv.js';
import { $, $$ } from './dom.js';
import { enableFilters } from './filters.js';
import { onKey } from './keyboard.js';
import { navigate } from './navigation.js';
import { restoreTheme, switchTheme } from './theme.js';
import { command } from './widgets.js';

for (const view of $$('#overview, .comparison')) {
  enableFilters(view);
  $('.csv', view)?.addEventListener('click', () => saveCsv(view));
  $('select.pairs', view)?.addEventListener('change', ({ target }) => {
    location.hash = target.value;
    target.form.reset();
  });
}
for (const line of $$('.command')) line.replaceWith(command('Bisect', line.textContent));
$('#theme').onclick = switchTheme;
$('#help').onclick = () => $('#keys').showModal();
addEventListener('keydown', onKey);
addEventListener('hashchange', navigate);
history.scrollRestoration = 'manual';
restoreTheme();
navigate();
