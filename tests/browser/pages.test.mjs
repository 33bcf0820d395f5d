// A few checks of the example pages. tests/slow/pages.test.mjs has them all, on each device.
import { FINETUNE } from '../pages/finetune.mjs';
import { SESSIONS } from '../pages/sessions.mjs';
import { TRANSLATE } from '../pages/translate.mjs';
import { PHONE, testOn } from '../pages/visitor.mjs';

const checks = Object.entries({ ...FINETUNE, ...SESSIONS, ...TRANSLATE });
testOn(PHONE, Object.fromEntries(checks.filter(([name]) => /three strokes|slider|Stop/.test(name))));
