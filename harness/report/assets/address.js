// The address of what is shown. All that can be linked to is in the URL's fragment.

import { INDEX } from './data.js';

export function addressOf(parts) {
  return `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value != null))}`;
}

export function currentAddress() {
  const address = Object.fromEntries(new URLSearchParams(location.hash.slice(1) || INDEX.start.slice(1)));
  // A waiver or a link may still have the id that release 0.1 gave.
  if (Object.hasOwn(INDEX.released, address.finding) && !Object.hasOwn(INDEX.findings, address.finding)) {
    const own = INDEX.released[address.finding].find(([name]) => name === (address.case ?? name));
    address.finding = own?.[1] ?? address.finding;
  }
  // A finding's id alone leads to the first case that has it.
  if (!address.case && Object.hasOwn(INDEX.findings, address.finding)) {
    const [name, from, on] = INDEX.findings[address.finding][0];
    return { case: name, from, on, ...address };
  }
  return address.case || address.compare || !INDEX.home ? address : { case: INDEX.home, ...address };
}

/** Records a change within a view, with no step added to the browser's history. Null removes a part. */
export function updateAddress(changes) {
  const address = addressOf({ ...currentAddress(), ...changes });
  if (address !== location.hash) history.replaceState(null, '', address);
}
