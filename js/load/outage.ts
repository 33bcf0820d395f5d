// When a server counts as out of order, so that a stored copy may stand in for it.

/** How long it may take to answer. */
export const PATIENCE_MS = 5000;

/** Whether a response, or the error made of one, says "not now", which tells nothing about the file. */
export function isBusy(answer: unknown): boolean {
  const { status = 0 }: { status?: number } = Object(answer);
  return status >= 500 || status === 408 || status === 429;
}

/** `fetch` gives a TypeError where there is no answer at all. A server that says 404 has been heard. */
export const isOutage = (error: unknown): boolean => error instanceof TypeError || isBusy(error);

export function withinPatience<T>(answer: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(reject, PATIENCE_MS, new TypeError('the server does not answer'));
    answer.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
