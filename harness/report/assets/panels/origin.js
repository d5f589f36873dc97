// Versions and hardware of each side, with what differs marked.

import { SIDES } from '../data.js';
import { comparedRows, sideBySide } from '../widgets.js';

export function originPanel({ record, on, diff }) {
  const names = diff ? [diff.before, on] : [on];
  const origins = names.map((name) => record.sides[name]?.origin ?? SIDES.get(name).origin);
  if (!origins.some(Boolean)) return null;
  return sideBySide(
    names.map((name) => SIDES.get(name).label),
    origins,
    {
      Versions: ({ compiler, version, details }) => comparedRows({ compiler, version, ...details }),
      Hardware: ({ architecture, device, hardware }) => comparedRows({ architecture, device, ...hardware }),
    },
  );
}
