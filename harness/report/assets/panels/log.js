// The end of the compiler's log.

import { logView } from '../widgets.js';

export const logPanel = ({ result }) => result?.log && logView(result.log);
