// node tests/gpu/run.mjs [--chromium] [--webgl] [--full-limits] [--share K/N] [--filter PATTERN] [--folder BUILD]
//                        [PROGRAM...]
import { parseArgs } from 'node:util';
import { PROGRAMS, relayInChromium, relayInNode, runOnGpu, WEBGL_PROGRAMS } from './relay.mjs';

const [flag, text] = [{ type: 'boolean' }, { type: 'string' }];
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { chromium: flag, webgl: flag, 'full-limits': flag, share: text, filter: text, folder: text },
});

const { chromium, webgl, 'full-limits': fullLimits } = values;
const relay = await (chromium || webgl ? relayInChromium : relayInNode)({ fullLimits, webgl });
for (const program of positionals.length ? positionals : webgl ? WEBGL_PROGRAMS : PROGRAMS) {
  try {
    console.log(`${program} passed, in ${await runOnGpu(relay, program, values)} lists of commands`);
  } catch (error) {
    console.log(`FAIL ${error.message}`);
    process.exitCode = 1;
  }
}
await relay.close();
