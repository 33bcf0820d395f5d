// The main job of a segmenter's site. tests/slow/media-pages.test.mjs has all the checks, on each device.
import { SITES } from '../pages/sites.mjs';
import { PHONE, testOn } from '../pages/visitor.mjs';

testOn(PHONE, Object.fromEntries(Object.entries(SITES).filter(([name]) => /16-bit/.test(name))));
