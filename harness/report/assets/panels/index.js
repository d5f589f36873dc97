// The panels of a case's page. To add one, write its module in this folder and list it below.

import { commandsPanel } from './commands.js';
import { findingsPanel } from './findings.js';
import { historyPanel } from './history.js';
import { logPanel } from './log.js';
import { memoryPanel } from './memory.js';
import { numericsPanel } from './numerics.js';
import { originPanel } from './origin.js';
import { pipelinePanel } from './pipeline.js';
import { programPanel } from './program.js';
import { settingsPanel } from './settings.js';
import { speedPanel } from './speed.js';
import { testsPanel } from './tests.js';

/**
 * Titles and panels, in the page's order. A panel returns elements, or nothing to be left out.
 * It is given one object, in which whatever the case lacks is undefined:
 *
 *   address        the parts of the URL's fragment
 *   record         all that the page holds on the case
 *   on             the name of the side that is open
 *   after, before  that side's totals, pipeline, memory, settings and origin, and those of the other side
 *   diff           the findings between the two
 *   program        the open side's ops, as `program.sides[0]` (see `loadPrograms`)
 *   paired         both sides' ops, where there are findings
 *   result, tests  what the run recorded on the open side
 */
export const PANELS = {
  Findings: findingsPanel,
  Tests: testsPanel,
  Numerics: numericsPanel,
  Speed: speedPanel,
  Commands: commandsPanel,
  Settings: settingsPanel,
  Memory: memoryPanel,
  Pipeline: pipelinePanel,
  Program: programPanel,
  History: historyPanel,
  Origin: originPanel,
  Log: logPanel,
};
