// Numbers with their units. The space before a unit does not break.

const exact = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });

export const count = (number) => exact.format(number);
export const roughCount = (number) => compact.format(number);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const rate = (perSecond) => `${compact.format(Math.round(perSecond * 100) / 100)}/s`;
export const percent = (share) => `${rough.format(share)}%`;

export function duration(ms) {
  if (ms < 999.5) return `${ms < 10 ? rough.format(ms) : Math.round(ms)}\u00a0ms`;
  if (ms < 120_000) return `${rough.format(ms / 1000)}\u00a0s`;
  if (ms < 7_200_000) return `${rough.format(ms / 60_000)}\u00a0min`;
  return `${rough.format(ms / 3_600_000)}\u00a0h`;
}

export function ago(ms) {
  return duration(Math.max(1, Math.round(ms / 1000)) * 1000);
}

export function bytes(size) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; size >= 1024 && unit < units.length - 1; ++unit) size /= 1024;
  return `${rough.format(size)}\u00a0${units[unit]}`;
}
