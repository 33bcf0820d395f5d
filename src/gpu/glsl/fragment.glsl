// What a translated shader starts with. A buffer is a texture of 32-bit words, four to a texel, in rows of WIDTH.
precision highp float;
precision highp int;
precision highp usampler2D;

in float instance_number;
uniform uint mask; // the channels that this draw writes, a bit each
out uvec4 colour;

uint texel;
uvec4 kept = uvec4(0);
bool written = false;

uvec4 fetch4(usampler2D source, uint at) { return texelFetch(source, ivec2(at % WIDTH, at / WIDTH), 0); }

uvec2 fetch2(usampler2D source, uint at) {
    uvec4 words = fetch4(source, at / 2u);
    return at % 2u == 0u ? words.xy : words.zw;
}

// A word is found by its index. Where it is chosen from a half that was itself chosen, NVIDIA's Vulkan driver can take
// the wrong half.
uint fetch1(usampler2D source, uint at) { return fetch4(source, at / 4u)[at % 4u]; }

// A store counts only if it lands in this fragment's texel.
void put(uint at, uvec4 words) {
    if (at == texel) { kept = words; written = true; }
}

void put(uint at, uvec2 words) { put(at / 2u, at % 2u == 0u ? uvec4(words, kept.zw) : uvec4(kept.xy, words)); }

void put(uint at, uint word) {
    if (at / 4u == texel) { kept[at % 4u] = word; written = true; }
}

// WGSL's own functions. A field has at least one bit.
uint extractBits(uint a, uint first, uint count) { return a << (32u - first - count) >> (32u - count); }

int extractBits(int a, uint first, uint count) { return a << (32u - first - count) >> (32u - count); }

uint countLeadingZeros(uint a) {
    uint count = 32u;
    for (uint gap = 16u; gap > 0u; gap /= 2u) {
        if (a >> gap != 0u) { a >>= gap; count -= gap; }
    }
    return count - a;
}

float multiply_add(float a, float b, float c) { return a * b + c; }

vec4 multiply_add(vec4 a, vec4 b, vec4 c) { return a * b + c; }

void shade(uint texel, uint mask, uint instance);

void main() {
    texel = uint(gl_FragCoord.y) * WIDTH + uint(gl_FragCoord.x);
    shade(texel, mask, uint(instance_number + .5));
    if (!written) discard;
    colour = kept;
}
