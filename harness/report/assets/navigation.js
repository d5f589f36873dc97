// Addresses, the keyboard and the theme. Everything that can be linked to is in the URL's fragment.

const caseHolder = $('#case');
const scrollPositions = new Map();
let shownView = null;
let visits = 0;

function addressOf(place) {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value != null))}`;
}

function currentAddress() {
  const address = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const { finding } = address;
  // A finding's id alone leads to the first case that has it.
  if (!address.case && Object.hasOwn(INDEX.findings, finding)) {
    const [name, from, on] = INDEX.findings[finding][0];
    return { ...address, case: name, from, on };
  }
  return address.case || address.compare || !INDEX.home ? address : { ...address, case: INDEX.home };
}

async function navigate() {
  const address = currentAddress();
  const visit = ++visits;
  const comparisons = $$('.comparison');
  let view = $('#overview') ?? comparisons[0];
  if (address.case) {
    const missing = h('p.empty', `This report has no case called ${address.case}.`);
    const failed = (error) => h('p.notice.problem', `This case could not be shown: ${error}`);
    const content = CASES.has(address.case) ? await caseView(address).catch(failed) : missing;
    if (visit !== visits) return;
    view = fill(caseHolder, content);
  } else if (address.compare) {
    const chosen = ({ dataset }) => dataset.before === address.compare && dataset.after === address.with;
    view = comparisons.find(chosen) ?? comparisons[0] ?? view;
  }

  closeInspector();
  if (shownView && shownView !== caseHolder) {
    scrollPositions.set(shownView, { top: scrollY, focus: document.activeElement });
  }
  for (const other of $$('.view')) other.classList.toggle('shown', other === view);
  for (const tab of $$('[data-tab]')) tab.ariaCurrent = view.matches(tab.dataset.tab);
  document.title = [address.case, INDEX.title].filter(Boolean).join(' · ');
  shownView = view;
  const { top = 0, focus = view } = scrollPositions.get(view) ?? {};
  scrollTo(0, top);
  focus.focus({ preventScroll: true });
  const linked = $('.linked', view);
  if (linked && linked.getBoundingClientRect().top > innerHeight * 0.6) linked.scrollIntoView();
}

const visible = (selector) => $$(selector).filter((element) => element.checkVisibility?.() ?? element.offsetParent);

function stepFocus(direction) {
  const stops = visible('[data-step]');
  const here = document.activeElement;
  const onward = direction > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  if (direction < 0) stops.reverse();
  stops.find((stop) => here.compareDocumentPosition(stop) & onward)?.focus();
}

function switchTheme() {
  const dark = $('#dark');
  dark.media = matchMedia(dark.media).matches ? 'not all' : 'all';
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || $('#keys').open) return;
  const typing = event.target.matches('input:not([type=checkbox]), select');
  if (event.key === 'Escape') return typing ? event.target.blur() : closeInspector();
  if (typing) return;
  // Any control with `data-key` is pressed by that key; the finding that holds the focus goes first.
  const controls = visible('[data-key]').filter(({ dataset }) => dataset.key === event.key);
  const finding = event.target.closest('.finding');
  const control = controls.find((one) => finding?.contains(one)) ?? controls[0];
  if (control) control.click();
  else if (event.key === 'j' || event.key === 'k') stepFocus(event.key === 'j' ? 1 : -1);
  else if (event.key === '/') visible('input[type=search]')[0]?.focus();
  else return;
  event.preventDefault();
}

for (const view of $$('#overview, .comparison')) {
  enableFilters(view);
  $('.csv', view)?.addEventListener('click', () => saveCsv(view));
  $('select.pairs', view)?.addEventListener('change', ({ target }) => {
    location.hash = target.value;
    target.form.reset();
  });
}
$('#theme').onclick = switchTheme;
$('#help').onclick = () => $('#keys').showModal();
addEventListener('keydown', onKey);
addEventListener('hashchange', navigate);
history.scrollRestoration = 'manual';
navigate();
