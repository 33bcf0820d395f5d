// node tests/conformance/run.mjs [--filter REGEX] [--chromium] [--provider NAME] [--threads N]
//                                [--full-limits] [--share K/N] [SUITE...]
import { parseArgs } from 'node:util';
import { inChromium, inNode, runSuites, SUITES, share } from './suite.mjs';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    filter: { type: 'string', short: 'f', default: '' },
    chromium: { type: 'boolean' },
    provider: { type: 'string' },
    'full-limits': { type: 'boolean' },
    share: { type: 'string', default: '1/1' },
    threads: { type: 'string', short: 't', default: '1' },
  },
});

const filter = new RegExp(values.filter);
const inShare = share(...values.share.split('/').map(Number));
const host = await (values.chromium ? inChromium : inNode)({
  ...values,
  threads: Number(values.threads),
  fullLimits: values['full-limits'],
});
try {
  const failures = await runSuites(
    host,
    positionals.length ? positionals : SUITES,
    (name) => filter.test(name) && inShare(name),
  );
  process.exitCode = failures.length ? 1 : 0;
} finally {
  await host.close();
}
