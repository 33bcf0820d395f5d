// A tiny 4-bit decoder with GroupQueryAttention, through `generate`.
import { testDecoder } from '../support/decoder.mjs';

testDecoder('.cache/cases/contrib/llama-q4', 'wasm');
