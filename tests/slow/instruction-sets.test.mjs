// Each copy of the CPU back end that the C library chooses among, on the cases. Other processors are emulated.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { shell } from '../support/shell.mjs';

const skip = process.platform !== 'linux' || process.arch !== 'x64';
const HEAVY = 'Conv|conv|Mat|mat|[Pp]ool|[Aa]ttention|QLinear|quant|blocks|8_bits|Norm|Reduce|MoE|winograd';
const CROSS = '-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc';

function build(folder, options = '') {
  shell(`cmake -S . -B ${folder} --log-level=WARNING ${options}`);
  shell(`cmake --build ${folder} --parallel 2 --target dunlin-cases dunlin-run`);
}

function assertCasesPass(t, program, filter, suites) {
  const folders = suites.map((suite) => `.cache/cases/${suite}`).join(' ');
  const printed = shell(`${program} -i -k tests/conformance/known-failures.txt -f '${filter}' ${folders}`);
  assert.match(printed, /[1-9]\d+ passed, 0 failed/);
  t.diagnostic(printed.trim());
}

const hasAvx512 = !skip && /avx512_vnni/.test(readFileSync('/proc/cpuinfo', 'utf8'));

test('AVX-512 with VNNI', { skip: !hasAvx512 && 'this processor lacks it, and QEMU does not emulate it' }, (t) => {
  build('build/native');
  assertCasesPass(t, 'build/native/dunlin-cases', '.', ['onnx', 'storage', 'faults', 'differential', 'contrib']);
});

test('NEON, with dot products only on a processor that has them', { skip }, (t) => {
  build('build/arm64', CROSS);
  for (const [cpu, hasDots] of Object.entries({ 'cortex-a53': false, 'cortex-a76': true })) {
    const emulator = `qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu ${cpu}`;
    shell(`${emulator} -d in_asm -D build/arm64/log build/arm64/dunlin-run --runs 1 examples/demo/mnist.onnx`);
    assert.equal(readFileSync('build/arm64/log', 'utf8').includes('dn_cpu_create_dotprod'), hasDots);
    assertCasesPass(t, `${emulator} build/arm64/dunlin-cases`, HEAVY, ['faults', 'contrib']);
  }
});
