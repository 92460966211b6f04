/** Numbers and dates as the page writes them. */

const LOCALE = "en-GB";

/** Never rounds to a certainty that the model did not give. */
export function percent(probability: number): string {
  if (probability > 0.999) return ">99.9%";
  if (probability < 0.001) return "<0.1%";
  return `${(probability * 100).toFixed(1)}%`;
}

export function significant(value: number, digits = 3): string {
  return value.toLocaleString(LOCALE, { maximumSignificantDigits: digits });
}

/** A risk, which is the log of a hazard ratio. */
export function hazardRatio(risk: number): string {
  return `${Math.exp(risk).toFixed(2)}×`;
}

export function count(value: number, noun?: string): string {
  const digits = value.toLocaleString(LOCALE);
  return noun ? `${digits} ${noun}${value === 1 ? "" : "s"}` : digits;
}

export function area(mm2: number): string {
  return `${significant(mm2)} mm²`;
}

export function length(um: number): string {
  return um >= 1000 ? `${significant(um / 1000)} mm` : `${significant(um)} µm`;
}

export function fileSize(bytes: number): string {
  if (bytes >= 1e9) return `${significant(bytes / 1e9)} GB`;
  return bytes >= 1e6 ? `${significant(bytes / 1e6)} MB` : `${Math.ceil(bytes / 1e3)} kB`;
}

export function dateTime(iso: string, timeStyle: "short" | "medium" = "short"): string {
  return new Date(iso).toLocaleString(LOCALE, { dateStyle: "medium", timeStyle });
}

/** `out_of_focus` as "Out of focus". */
export function words(identifier: string): string {
  return identifier.charAt(0).toUpperCase() + identifier.slice(1).replaceAll("_", " ");
}

/** The text in lower case and without accents, so that a search for "muller" finds "Müller". */
export function folded(text: string): string {
  return text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();
}
