// Every check of the example pages, at two sizes and on WebGPU. Pictures of the pages go in build/screenshots.
import { DROP } from '../pages/drop.mjs';
import { SESSIONS } from '../pages/sessions.mjs';
import { TRANSLATE } from '../pages/translate.mjs';
import { DESKTOP, PHONE, testOn, WEBGPU } from '../pages/visitor.mjs';

for (const device of [DESKTOP, PHONE]) testOn(device, { ...DROP, ...SESSIONS, ...TRANSLATE });
// The sessions page has no GPU to choose.
testOn(WEBGPU, { ...DROP, ...TRANSLATE });
