// Versions and hardware of each side, with what differs marked.

import { SIDES } from '../data.js';
import { sideBySide } from '../inspector.js';

export function originPanel({ record, on, diff }) {
  const names = diff ? [diff.before, on] : [on];
  const origins = names.map((name) => record.sides[name]?.origin ?? SIDES.get(name).origin);
  if (!origins.some(Boolean)) return null;
  const rows = (table) => Object.entries(table).map(([key, value]) => [key, value, value]);
  return sideBySide({ labels: names.map((name) => SIDES.get(name).label) }, origins, {
    Versions: ({ compiler, version, details }) => rows({ compiler, version, ...details }),
    Hardware: ({ architecture, device, hardware }) => rows({ architecture, device, ...hardware }),
  });
}
