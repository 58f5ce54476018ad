// Times in an address as people copy them from the page: by this browser's clock, not the server's.

import { iso, stamp } from "./format.js";

// `at` as the server reads it, or else an error. A time of day is the latest one in the log.
export function resolve(at, { start, end }) {
  const ofDay = /^(\d\d?):(\d\d)(?::(\d\d))?$/.exec(at);
  if (!ofDay) {
    const local = /^\d{4}-\d\d-\d\d[T ][\d:.]+$/.test(at) && Date.parse(at.replace(" ", "T"));
    return { at: local ? iso(local / 1000) : at };
  }
  const [hour, minute, second] = ofDay.slice(1).map((part) => Number(part ?? 0));
  if (hour > 23 || minute > 59 || second > 59) return { error: `${at} is not a time of day. Write it as 07:22:24.` };
  const time = new Date(end * 1000);
  time.setHours(hour, minute, second, 0);
  if (time > end * 1000) time.setDate(time.getDate() - 1);
  // The page shows whole seconds, so all that happened within this one is meant.
  time.setMilliseconds(999);
  if (time < start * 1000) return { error: `The log has no ${at}. It goes from ${stamp(start)} to ${stamp(end)}.` };
  return { at: time.toISOString() };
}
