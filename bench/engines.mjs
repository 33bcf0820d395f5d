// The scripts that a page imports, for each of the engines that are compared.
export const PEER = 'node_modules/onnxruntime-web';
export const ENGINES = { peer: `/${PEER}/dist/ort.wasm.min.mjs`, dunlin: '/dist/dunlin.mjs' };
