// Every check of dunlin/media in Chromium.
import { testInChromium } from '../media/suite.mjs';

testInChromium(/./);
