// node tests/conformance/run.mjs [--filter REGEX] [--chromium] [--provider NAME] [--threads N] [SUITE...]
import { parseArgs } from 'node:util';
import { inChromium, inNode, runSuites, SUITES } from './suite.mjs';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    filter: { type: 'string', short: 'f', default: '' },
    chromium: { type: 'boolean' },
    provider: { type: 'string' },
    threads: { type: 'string', short: 't', default: '1' },
  },
});

const filter = new RegExp(values.filter);
const host = await (values.chromium ? inChromium : inNode)({ ...values, threads: Number(values.threads) });
try {
  const failures = await runSuites(host, positionals.length ? positionals : SUITES, (name) => filter.test(name));
  process.exitCode = failures.length ? 1 : 0;
} finally {
  await host.close();
}
