// The address of what is shown. All that can be linked to is in the URL's fragment.

import { INDEX } from './data.js';

export function addressOf(place) {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value != null))}`;
}

export function currentAddress() {
  const address = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const { finding } = address;
  // A finding's id alone leads to the first case that has it.
  if (!address.case && Object.hasOwn(INDEX.findings, finding)) {
    const [name, from, on] = INDEX.findings[finding][0];
    return { ...address, case: name, from, on };
  }
  return address.case || address.compare || !INDEX.home ? address : { ...address, case: INDEX.home };
}
