// From a classifier's output to names.
import type { Classifier } from '../manifest.js';

export interface Guess {
  label: string;
  score: number;
  /** From 0 to 1: how long its bar is. */
  share: number;
}

/** The best first. Scores that are not probabilities get bars that span their range. */
export function rank(output: readonly number[], { labels, softmax }: Classifier): [Guess[], isProbability: boolean] {
  const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);
  const highest = output.reduce((a, b) => Math.max(a, b));
  const lowest = output.reduce((a, b) => Math.min(a, b));
  const weights = output.map((logit) => Math.exp(logit - highest));
  const total = sum(weights);
  const scores = softmax ? weights.map((weight) => weight / total) : output;
  const isProbability = softmax || (lowest >= 0 && highest <= 1);
  const guesses = scores.map((score, index) => ({
    label: labels[index] as string,
    score,
    share: isProbability ? score : (score - lowest) / (highest - lowest || 1),
  }));
  return [guesses.sort((a, b) => b.score - a.score), isProbability];
}
