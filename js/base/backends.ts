// The back ends' names, which the engine, the command and a compiled site all go by.

/** In the order in which `auto` tries them. */
export const BACKENDS = ['webgpu', 'webgl', 'wasm', 'js'] as const;
export type BackendName = (typeof BACKENDS)[number];

export const isGpu = (backend: string): boolean => backend === 'webgpu' || backend === 'webgl';
