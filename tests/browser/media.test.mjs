// The quick checks of dunlin/media in Chromium. tests/slow/media.test.mjs has them all.
import { testInChromium } from '../media/suite.mjs';

testInChromium(/packs|drawn|read-back|fromImage/);
