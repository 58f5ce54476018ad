// Numbers, times and commands as people read them.

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const seconds = (time) => (typeof time === "string" ? Date.parse(time) / 1000 : time);
export const iso = (time) => new Date(time * 1000).toISOString();
export const sentence = (text) => text[0].toUpperCase() + text.slice(1);

// Only all is 100%, and only nothing is 0%.
export function percent(ratio) {
  const rounded = Math.round(ratio * 100), noise = 1e-9;
  if (rounded === 0 && ratio > noise) return "<1%";
  return `${rounded === 100 && ratio < 1 - noise ? 99 : rounded}%`;
}

export function memory(mebibytes) {
  if (typeof mebibytes === "string") return mebibytes;
  return mebibytes < 1024 ? `${mebibytes} MiB` : `${number(Math.round(mebibytes / 102.4) / 10)} GiB`;
}

export function duration(span) {
  if (span < 1) return `${Math.max(0, Math.round(span * 1000))} ms`;
  if (span < 60) return `${span.toFixed(span < 10 ? 1 : 0)} s`;
  const minutes = Math.floor(span / 60), hours = Math.floor(minutes / 60);
  if (!hours) return `${minutes} min`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

const formatter = (options) => {
  const format = new Intl.DateTimeFormat("en-GB", options);
  return (time) => format.format(seconds(time) * 1000);
};
export const day = formatter({ day: "numeric", month: "short" });
export const clock = formatter({ timeStyle: "medium" });
export const stamp = (time) => `${day(time)}, ${clock(time)}`;

const quote = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
export const commandLine = (words) => words.map(quote).join(" ");

// A job has the same one of the theme's colours in every view.
export function tone(job) {
  let hash = 0;
  for (const character of job) hash = (hash * 31 + character.codePointAt(0)) % 65521;
  return `job${(hash * 3) % 8}`;
}
