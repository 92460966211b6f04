interface Props {
  value: string;
  required?: boolean;
  placeholder?: string;
  onInput: (text: string) => void;
}

/** A text field, because a number field may drop a decimal comma and read 0,25 as 25. */
export function PixelSizeInput({ onInput, ...rest }: Props) {
  return (
    <input
      type="text"
      inputMode="decimal"
      pattern="\s*\d*[.,]?\d+\s*"
      title="A number of micrometres, such as 0.25"
      onInput={(event) => onInput(event.currentTarget.value)}
      {...rest}
    />
  );
}

/** Null for a blank. A decimal comma counts as a point. */
export function parseNumber(text: string): number | null {
  return text.trim() ? Number(text.replace(",", ".")) : null;
}
