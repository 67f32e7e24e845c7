// How values are put into words.

const MINUTE = 60 * 1000;

/** A tool's name as a person would write it: place_order and placeOrder are "Place order". */
export function readable(name) {
  const parted = name.replaceAll(/(?<=[a-z])[A-Z](?=[a-z])/g, (first) => ` ${first.toLowerCase()}`);
  const words = parted.replaceAll(/[_-]+/g, " ").trim() || name;
  return words.charAt(0).toUpperCase() + words.slice(1);
}

/** The server says what became of calls in sentences such as "place_order was approved". */
export function withReadableNames(account, calls) {
  const names = new Set(calls.map((call) => call.name));
  return account.replaceAll(/\S+(?= was | waits )/g, (word) =>
    names.has(word) ? readable(word) : word,
  );
}

export function moment(time) {
  return new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

export function period(time) {
  const days = (new Date().setHours(0, 0, 0, 0) - new Date(time)) / (24 * 60 * MINUTE);
  if (days <= 0) return "Today";
  if (days <= 1) return "Yesterday";
  return days <= 7 ? "The last week" : "Earlier";
}

export const initial = (name) => [...name.trim()][0]?.toUpperCase() ?? "";
