// Every check of the example pages, at two sizes and on WebGPU. Pictures of the pages go in build/screenshots.
import { DROP } from '../pages/drop.mjs';
import { FINETUNE } from '../pages/finetune.mjs';
import { LABELLING } from '../pages/labelling.mjs';
import { MICROSCOPE } from '../pages/microscope.mjs';
import { SESSIONS } from '../pages/sessions.mjs';
import { TRANSLATE } from '../pages/translate.mjs';
import { DESKTOP, PHONE, testOn, WEBGPU } from '../pages/visitor.mjs';

const CHECKS = { ...DROP, ...TRANSLATE, ...LABELLING, ...FINETUNE };

testOn(DESKTOP, { ...CHECKS, ...SESSIONS, ...MICROSCOPE });
testOn(PHONE, { ...CHECKS, ...SESSIONS });
// The sessions page has no GPU to choose.
testOn(WEBGPU, CHECKS);
