// The commands that rerun and accept a case.

import { command } from '../widgets.js';

/** Beside another target there is no baseline on screen, and so nothing to accept. */
export function commandsPanel({ result, diff }) {
  if (diff?.rerun) return command('Rerun', diff.rerun);
  return result?.commands.map(([purpose, text]) => command(purpose, text));
}
