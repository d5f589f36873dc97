// The commands that rerun and accept a case.

import { command } from '../widgets.js';

export function commandsPanel({ result, diff }) {
  if (!result) return null;
  // A comparison with another target has a command of its own, in place of the first.
  return result.commands.map(([purpose, text], at) => command(purpose, (at === 0 && diff?.rerun) || text));
}
