const WINDOW = 512;
const HOP = 128;

/** The magnitudes of a sound's short-time Fourier transform, under a Hann window, frame after frame. */
export function spectrogram(samples) {
  const turn = Array.from({ length: WINDOW }, (_, i) => (2 * Math.PI * i) / WINDOW);
  const [cos, sin] = [turn.map(Math.cos), turn.map(Math.sin)];
  const magnitudes = [];
  for (let start = 0; start + WINDOW <= samples.length; start += HOP) {
    const frame = cos.map((cosine, i) => (samples[start + i] * (1 - cosine)) / 2);
    for (let bin = 0; bin <= WINDOW / 2; bin++) {
      const along = (wave) => frame.reduce((sum, value, i) => sum + value * wave[(bin * i) % WINDOW], 0);
      magnitudes.push(Math.hypot(along(cos), along(sin)));
    }
  }
  return magnitudes;
}
