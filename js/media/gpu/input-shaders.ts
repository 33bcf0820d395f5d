// The two passes from a frame to a tensor, which do as cpu-input.ts does. A pixel's channels are one vector.
import { TILE } from './device.js';

/** `taps` has a record for each column or row: its first sample, their count, and their weights. */
const SHARED = /* wgsl */ `
struct Settings {
  mix: mat4x4f, background: vec4f, low: vec4f, span: vec4f, gain: vec4f, bias: vec4f,
  fill: f32, width: f32, height: f32, channels: f32,
  channelsLast: f32, perWord: f32, acrossRecord: f32, downRecord: f32,
}
@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(1) var source: texture_2d<f32>;
@group(0) @binding(2) var<storage> taps: array<f32>;`;

/** Resizes each row. A column in a letterbox's bar is left as zeros. */
export const ACROSS = /* wgsl */ `${SHARED}
@group(0) @binding(3) var rows: texture_storage_2d<rgba32float, write>;

@compute @workgroup_size(${TILE}, ${TILE})
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (any(id.xy >= textureDimensions(rows))) { return; }
  let record = id.x * u32(settings.acrossRecord);
  var sum = vec3f();
  for (var k = 0u; k < u32(taps[record + 1]); k++) {
    let pixel = textureLoad(source, vec2u(u32(taps[record]) + k, id.y), 0);
    sum += taps[record + 2 + k] * mix(settings.background.rgb, 255 * pixel.rgb, pixel.a);
  }
  textureStore(rows, id.xy, settings.mix * vec4f(sum, 0));
}`;

/** Resizes the columns, and normalises. A thread writes one word, which may hold several elements. */
export const DOWN = /* wgsl */ `${SHARED}
@group(0) @binding(3) var<storage> acrossTaps: array<f32>;
@group(0) @binding(4) var<storage, read_write> words: array<u32>;

fn element(index: u32) -> f32 {
  let width = u32(settings.width);
  let pixels = width * u32(settings.height);
  let channels = u32(settings.channels);
  if (index >= pixels * channels) { return 0; }
  let pixel = select(index % pixels, index / channels, settings.channelsLast != 0);
  let channel = select(index / pixels, index % channels, settings.channelsLast != 0);
  let x = pixel % width;
  let record = pixel / width * u32(settings.downRecord);
  var sum = vec4f();
  for (var k = 0u; k < u32(taps[record + 1]); k++) {
    sum += taps[record + 2 + k] * textureLoad(source, vec2u(x, u32(taps[record]) + k), 0);
  }
  let isBar = taps[record + 1] == 0 || acrossTaps[x * u32(settings.acrossRecord) + 1] == 0;
  let value = select(saturate((sum - settings.low) / settings.span), vec4f(settings.fill), isBar);
  return (value * settings.gain + settings.bias)[channel];
}

fn word(at: u32) -> u32 {
  if (settings.perWord == 1) { return bitcast<u32>(element(at)); }
  if (settings.perWord == 2) { // what lies past the largest half would spoil the whole word
    return pack2x16float(clamp(vec2f(element(2 * at), element(2 * at + 1)), vec2f(-65504), vec2f(65504)));
  }
  var bytes = 0u;
  for (var i = 0u; i < 4; i++) { bytes |= u32(round(clamp(element(4 * at + i), 0, 255))) << (8 * i); }
  return bytes;
}

@compute @workgroup_size(${TILE * TILE})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
  for (var at = id.x; at < arrayLength(&words); at += groups.x * ${TILE * TILE}) { words[at] = word(at); }
}`;
