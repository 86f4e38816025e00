let cachedTime = 0;
let cachedText = '';

/** The current time in ISO 8601. Formatting is slow, and a task often has several statuses within a millisecond. */
export function getTimestamp(): string {
  const now = Date.now();
  if (now !== cachedTime) {
    cachedTime = now;
    cachedText = new Date(now).toISOString();
  }
  return cachedText;
}
