// How values are put into words.

const STATUS_WORDS = { needs_approval: "needs approval", flawed: "a call failed" };

export const statusWords = (status) => STATUS_WORDS[status] ?? status;

export const stepsWords = (agents) => agents.join(" → ");

export const sourceWords = (step) =>
  step.release === null ? "working copy" : `release ${step.release}`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return `${seconds.toFixed(1)} s`;
}

/** The time of day for today, and the date for any other day. */
export function when(epochSeconds) {
  const date = new Date(epochSeconds * 1000);
  if (date.toDateString() === new Date().toDateString()) {
    return date.toLocaleTimeString([], { timeStyle: "short" });
  }
  return date.toLocaleDateString([], { month: "short", day: "numeric" });
}
