/** A bar beside a number that says the same, so screen readers skip it. */
export function Meter({ share, strong }: { share: number; strong?: boolean }) {
  return (
    <span class={strong ? "meter strong" : "meter"} aria-hidden="true">
      <span style={{ width: `${share * 100}%` }} />
    </span>
  );
}
