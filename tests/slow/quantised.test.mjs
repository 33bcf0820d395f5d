// A tiny 4-bit decoder with GroupQueryAttention, through `generate`. A software GPU is slow to compile it.
import { testDecoder } from '../support/decoder.mjs';

testDecoder('.cache/cases/contrib/llama-q4', 'webgpu');
