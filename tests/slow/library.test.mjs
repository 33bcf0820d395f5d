// The C library as `cmake --install` leaves it, static and shared, with examples/c as its user.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { test } from 'node:test';
import { folderWith } from '../support/folder.mjs';
import { shell } from '../support/shell.mjs';

const EXAMPLE = resolve('examples/c');
const MODEL = resolve('examples/demo/mnist.onnx');
const HEADER = readFileSync('include/dunlin.h', 'utf8').replace(/\/\/.*/g, '');
// The type of a callback looks like a function, but is no symbol.
const PUBLIC_NAMES = HEADER.match(/(?<!typedef \w+ )\bdn_\w+(?=\()/g).sort();
const onLinux = { skip: process.platform !== 'linux' };

/** Installs under another prefix than the build was configured for, then moves the tree. Gives a shell beside it. */
function install(t, kind) {
  const folder = folderWith(t, {});
  shell(`cmake -S . -B build/${kind} -DBUILD_SHARED_LIBS=${kind === 'shared'} -DCMAKE_INSTALL_LIBDIR=lib`);
  shell(`cmake --build build/${kind} --parallel 2 && cmake --install build/${kind} --prefix "${folder}/first"`);
  shell('mv first prefix', folder);
  return (command) =>
    shell(command, folder, { PKG_CONFIG_PATH: 'prefix/lib/pkgconfig', LD_LIBRARY_PATH: 'prefix/lib' });
}

function assertLearns(printed) {
  const [before, after] = Array.from(printed.matchAll(/read as (.*)/g), ([, digits]) => digits);
  assert.match(before, /^7 /);
  assert.notEqual(before, after);
  assert.equal(after, '7 2 3 5');
}

for (const [kind, symbols] of [
  ['static', '-g prefix/lib/libdunlin.a'],
  ['shared', '-D prefix/lib/libdunlin.so'],
]) {
  test(`the ${kind} library`, async (t) => {
    const run = install(t, kind);

    await t.test('links through pkg-config', () => {
      run(`cc "${EXAMPLE}/digits.c" $(pkg-config --cflags --libs dunlin) -o digits`);
      assertLearns(run(`./digits "${MODEL}"`));
    });

    await t.test('links through find_package', () => {
      run(`cmake -S "${EXAMPLE}" -B build -DCMAKE_PREFIX_PATH="$PWD/prefix" && cmake --build build`);
      assertLearns(run(`build/digits "${MODEL}"`));
    });

    await t.test('exports the names of dunlin.h, and no others', onLinux, () => {
      const names = run(`nm --defined-only ${symbols}`).match(/(?<=^\w+ \w ).*/gm);
      assert.deepEqual(names.sort(), PUBLIC_NAMES);
    });

    // QEMU stops at an instruction that its processor lacks, and logs the name of each function that it meets.
    const onX86 = { skip: onLinux.skip || process.arch !== 'x64' };
    await t.test('uses AVX2 only on a processor that has it', onX86, () => {
      const usesAvx2 = (cpu) => {
        const printed = run(`qemu-x86_64 -cpu ${cpu} -d in_asm -D log prefix/bin/dunlin-run --runs 1 "${MODEL}"`);
        assert.match(printed, /logits/);
        return run('grep -c dn_cpu_create_avx2 log || true').trim() !== '0';
      };
      assert.deepEqual(['qemu64', 'SandyBridge', 'Haswell'].map(usesAvx2), [false, false, true]);
    });
  });
}
