// Draws a tensor's buffer, as cpu-output.ts and draw.ts do on the CPU.
import { KINDS } from '../style.js';
import { TILE } from './device.js';

/** The types that a GPU buffer may hold. A 64-bit integer is read by its low word. */
export const STORED_TYPES = ['float32', 'float16', 'int32', 'uint32', 'int64', 'uint8', 'bool'];

/** An axis is its start, step, least and most. `extremes` has the greatest ordered bits of the values and of their negatives. */
const SHARED = /* wgsl */ `
struct Settings {
  x: vec4f, y: vec4f, gains: vec4f, biases: vec4f, range: vec2f, threshold: f32, opacity: f32,
  sources: vec4u, strides: vec4u,
  kind: u32, storedType: u32, channels: u32, count: u32,
  isSmooth: u32, hasRange: u32,
  table: array<vec4u, 64>,
}
@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(1) var<storage> words: array<u32>;

fn element(index: u32) -> f32 {
  switch (settings.storedType) {
    case ${STORED_TYPES.indexOf('float32')}: { return bitcast<f32>(words[index]); }
    case ${STORED_TYPES.indexOf('float16')}: { return unpack2x16float(words[index / 2])[index % 2]; }
    case ${STORED_TYPES.indexOf('int32')}: { return f32(bitcast<i32>(words[index])); }
    case ${STORED_TYPES.indexOf('uint32')}: { return f32(words[index]); }
    case ${STORED_TYPES.indexOf('int64')}: { return f32(bitcast<i32>(words[2 * index])); }
    default: { return f32(extractBits(words[index / 4], 8 * (index % 4), 8)); }
  }
}

const SIGN = 0x80000000u;
const INFINITY = 0x7f800000u;
fn magnitude(value: f32) -> u32 { return bitcast<u32>(value) & ~SIGN; }`;

/** Finds the least and greatest finite element. Atomics have only integers, so a float's bits are put in order. */
export const EXTREMES = /* wgsl */ `${SHARED}
@group(0) @binding(2) var<storage, read_write> extremes: array<atomic<u32>, 2>;

@compute @workgroup_size(${TILE * TILE})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
  var found = vec2u();
  for (var at = id.x; at < settings.count; at += groups.x * ${TILE * TILE}) {
    let value = element(at);
    let bits = bitcast<u32>(value);
    let ordered = select(bits | SIGN, ~bits, bits >= SIGN);
    if (magnitude(value) < INFINITY) { found = max(found, vec2u(~ordered, ordered)); }
  }
  atomicMax(&extremes[0], found.x);
  atomicMax(&extremes[1], found.y);
}`;

export const PAINT = /* wgsl */ `${SHARED}
@group(0) @binding(2) var<uniform> extremes: vec4u;

struct Neighbours { first: vec2u, second: vec2u, share: vec2f }

fn neighbours(centre: vec2f, least: vec2f, most: vec2f) -> Neighbours {
  let place = select(floor(centre), centre - 0.5, settings.isSmooth != 0);
  let first = vec2u(clamp(floor(place), floor(least), ceil(most) - 1));
  let second = vec2u(clamp(floor(place) + 1, floor(least), ceil(most) - 1));
  return Neighbours(first * settings.strides.xy, second * settings.strides.xy, fract(place));
}

fn blend(first: f32, second: f32, share: f32) -> f32 { return select(first + (second - first) * share, first, share == 0); }

fn read(at: Neighbours, channel: u32) -> f32 {
  let above = channel * settings.strides.z + at.first.y;
  let below = channel * settings.strides.z + at.second.y;
  return blend(
    blend(element(above + at.first.x), element(above + at.second.x), at.share.x),
    blend(element(below + at.first.x), element(below + at.second.x), at.share.x), at.share.y);
}

fn label(at: Neighbours) -> u32 {
  var best = read(at, 0);
  if (settings.channels == 1) { return select(u32(max(best, 0)), u32(best > settings.threshold), settings.isSmooth != 0); }
  var found = 0u;
  for (var channel = 1u; channel < settings.channels; channel++) {
    let score = read(at, channel);
    if (score > best) { best = score; found = channel; }
  }
  return found;
}

fn fromTable(index: u32) -> vec4f { return unpack4x8unorm(settings.table[index / 4][index % 4]); }

fn fromOrdered(ordered: u32) -> f32 { return bitcast<f32>(select(~ordered, ordered & ~SIGN, ordered >= SIGN)); }

fn depthColour(depth: f32) -> vec4f {
  if (magnitude(depth) > INFINITY) { return vec4f(); }
  let range = select(vec2f(fromOrdered(~extremes.x), fromOrdered(extremes.y)), settings.range, settings.hasRange != 0);
  let span = select(range.y - range.x, 1, range.y == range.x);
  return fromTable(u32(255 * saturate((depth - range.x) / span) + 0.5));
}

fn colour(at: Neighbours) -> vec4f {
  if (settings.kind == ${KINDS.indexOf('depth')}) { return depthColour(read(at, 0)); }
  if (settings.kind == ${KINDS.indexOf('labels')}) {
    let found = label(at);
    return fromTable(select((found - 1) % 255 + 1, 0, found == 0));
  }
  let elements = vec3f(read(at, settings.sources.r), read(at, settings.sources.g), read(at, settings.sources.b));
  return vec4f(saturate(elements * settings.gains.rgb + settings.biases.rgb), settings.opacity);
}

// One triangle covers the canvas.
@vertex fn corner(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
  return vec4f(f32(index & 1) * 4 - 1, f32(index & 2) * 2 - 1, 0, 1);
}

@fragment fn paint(@builtin(position) pixel: vec4f) -> @location(0) vec4f {
  let axes = transpose(mat2x4f(settings.x, settings.y));
  let centre = pixel.xy * axes[1] + axes[0];
  if (any(centre < axes[2]) || any(centre >= axes[3])) { return vec4f(); }
  let straight = colour(neighbours(centre, axes[2], axes[3]));
  return vec4f(straight.rgb * straight.a, straight.a);
}`;
