import { TINY_GPT2, TINY_T5 } from '../generation/decoding.mjs';
import { testInChromium } from '../generation/pages.mjs';

testInChromium({ t5: TINY_T5, gpt2: TINY_GPT2, steps: 70, heads: 3, rowBytes: 4 * 24 * 4 });
