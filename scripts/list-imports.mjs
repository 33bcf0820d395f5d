// Writes the linker's options that export, from the core, what a side module imports. Takes the two paths.
import { readFileSync, writeFileSync } from 'node:fs';

const FROM_THE_LOADER = ['memory', '__indirect_function_table', '__memory_base', '__table_base'];

const [side, list] = process.argv.slice(2);
const names = WebAssembly.Module.imports(new WebAssembly.Module(readFileSync(side))).map(({ name }) => name);
const wanted = [...new Set(names)].filter((name) => !FROM_THE_LOADER.includes(name));
writeFileSync(list, wanted.map((name) => `-Wl,--export=${name}\n`).join(''));
