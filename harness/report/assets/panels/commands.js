// The commands that rerun and accept a case.

import { command } from '../widgets.js';

export const commandsPanel = ({ result }) => result?.commands.map(([purpose, text]) => command(purpose, text));
