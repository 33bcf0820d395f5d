import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome'];
const MAC_APPS = ['Chromium', 'Google Chrome'].map((app) => `/Applications/${app}.app/Contents/MacOS/${app}`);

/** The browser that CHROMIUM names, or else the first one installed. */
export function findChromium() {
  const onPath = NAMES.flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)));
  const found = process.env.CHROMIUM ?? [...onPath, ...MAC_APPS].find(existsSync);
  if (!found) throw new Error('Chromium was not found: run `make browser`, or set CHROMIUM to its path');
  return found;
}
