import { useId } from "preact/hooks";

export interface Option {
  value: string;
  text: string;
  /** What a screen reader and the tooltip say, where the text is short. */
  title?: string;
}

interface Props {
  label: string;
  showLabel?: boolean;
  options: Option[];
  value: string;
  disabled?: boolean;
  onChange: (value: string) => void;
}

/** Radio buttons drawn as one segmented control. */
export function Choice({ label, showLabel, options, value, disabled, onChange }: Props) {
  const name = useId();
  return (
    <fieldset class="choice" disabled={disabled}>
      <legend class={showLabel ? "caption" : "unseen"}>{label}</legend>
      <div>
        {options.map((option) => (
          <label key={option.value} title={option.title}>
            <input
              type="radio"
              name={name}
              aria-label={option.title}
              checked={option.value === value}
              onChange={() => onChange(option.value)}
            />
            {option.text}
          </label>
        ))}
      </div>
    </fieldset>
  );
}
