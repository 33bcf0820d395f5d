// Dynamic linking, by WebAssembly's tool conventions. A side module is position-independent code that shares the core's
// memory, table and stack, and imports the core's functions by name.

export type SideName = 'training' | 'webgpu' | 'webgl';

/** Where a side module goes. It is the same on every thread. */
export interface SideModule {
  module: WebAssembly.Module;
  memoryBase: number;
  tableBase: number;
  tableSize: number;
}

/** From its "dylink.0" section, whose first subsection has them as unsigned LEB128. */
export function readSizes(module: WebAssembly.Module): { memorySize: number; tableSize: number } {
  const numbers = [0];
  let weight = 1;
  for (const byte of new Uint8Array(WebAssembly.Module.customSections(module, 'dylink.0')[0] as ArrayBuffer)) {
    numbers.push((numbers.pop() as number) + (byte & 127) * weight);
    weight = byte > 127 ? weight * 128 : 1;
    if (byte < 128) numbers.push(0);
  }
  const [, , memorySize = 0, , tableSize = 0] = numbers;
  return { memorySize, tableSize };
}

/** The imports for an instance of it beside an instance of the core, whose table this grows. */
export function sideImports(
  side: SideModule,
  core: WebAssembly.Exports,
  memory: WebAssembly.Memory,
): WebAssembly.Imports {
  const table = core.__indirect_function_table as WebAssembly.Table;
  table.grow(side.tableBase + side.tableSize - table.length);
  // The addresses of the core's data. No side module takes the address of one of its functions.
  const addresses: WebAssembly.ModuleImports = {};
  for (const { module, name } of WebAssembly.Module.imports(side.module)) {
    if (module !== 'GOT.mem') continue;
    addresses[name] = new WebAssembly.Global({ value: 'i32', mutable: true }, (core[name] as WebAssembly.Global).value);
  }
  const env = { ...core, memory, __memory_base: side.memoryBase, __table_base: side.tableBase };
  return { env, 'GOT.mem': addresses };
}
