// Numbers and times as people read them.

const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const SIZES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const SPANS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];
const TITLES = new Map([
  ["cpu", "CPU"],
  ["memory", "Memory"],
  ["gpu", "GPU"],
]);

export const number = (value) => NUMBER.format(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(share * 100)}%`;
export const title = (resource) => TITLES.get(resource) ?? resource;
export const spaced = (code) => code.replaceAll("_", " ");

/** The names of resources, with the three usual ones first. */
export function resourcesOf(...amounts) {
  const names = new Set(amounts.flatMap((each) => Object.keys(each ?? {})));
  return [...new Set([...TITLES.keys(), ...names])].filter((name) => names.has(name));
}

export function amount(resource, value) {
  if (resource !== "memory" || !value) return number(value);
  const power = Math.min(SIZES.length - 1, Math.max(0, Math.floor(Math.log2(value) / 10)));
  return `${number(Number((value / 1024 ** power).toPrecision(3)))} ${SIZES[power]}`;
}

export function shape(resources) {
  const unit = (name) => (name === "memory" ? "" : ` ${title(name)}`);
  return resourcesOf(resources)
    .map((name) => amount(name, resources[name]) + unit(name))
    .join(" · ");
}

export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const index = SPANS.findIndex(([, length]) => whole >= length);
  if (index < 0) return "0s";
  const [[unit, length], next] = SPANS.slice(index);
  const rest = next && Math.floor((whole % length) / next[1]);
  return `${Math.floor(whole / length)}${unit}${rest ? ` ${rest}${next[0]}` : ""}`;
}

/** The local time, with the date unless it is today. */
export function clock(time, seconds = true) {
  const date = new Date(time * 1000);
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  const parts = { ...day, hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  return date.toLocaleString("en", seconds ? { ...parts, second: "2-digit" } : parts);
}
