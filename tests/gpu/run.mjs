// node tests/gpu/run.mjs [--chromium] [--full-limits] [--share K/N] [--filter PATTERN] [--folder BUILD] [PROGRAM...]
import { parseArgs } from 'node:util';
import { PROGRAMS, relayInChromium, relayInNode, runOnGpu } from './relay.mjs';

const [flag, text] = [{ type: 'boolean' }, { type: 'string' }];
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { chromium: flag, 'full-limits': flag, share: text, filter: text, folder: text },
});

const relay = await (values.chromium ? relayInChromium : relayInNode)({ fullLimits: values['full-limits'] });
for (const program of positionals.length ? positionals : PROGRAMS) {
  try {
    console.log(`${program} passed, in ${await runOnGpu(relay, program, values)} lists of commands`);
  } catch (error) {
    console.log(`FAIL ${error.message}`);
    process.exitCode = 1;
  }
}
await relay.close();
