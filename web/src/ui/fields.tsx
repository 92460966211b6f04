/** A form's controls, each with its name above it and any hint below. */

import { useId } from "preact/hooks";

interface Props {
  label: string;
  hint?: string;
  value: string;
  onChange: (value: string) => void;
}

export type MenuOption = [value: string, text: string];

export function MenuField({ label, hint, value, options, onChange }: Props & { options: MenuOption[] }) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select
        id={id}
        aria-describedby={hint && `${id}-hint`}
        value={value}
        onChange={(event) => onChange(event.currentTarget.value)}
      >
        {options.map(([option, text]) => (
          <option key={option} value={option}>
            {text}
          </option>
        ))}
      </select>
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

interface TextProps extends Props {
  placeholder?: string;
  required?: boolean;
  maxLength?: number;
  pattern?: string;
  /** What the browser says where the text does not fit the pattern. */
  title?: string;
}

export function TextField({ label, hint, onChange, ...rest }: TextProps) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <input
        id={id}
        type="text"
        aria-describedby={hint && `${id}-hint`}
        onInput={(event) => onChange(event.currentTarget.value)}
        {...rest}
      />
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function CheckField(props: { label: string; checked: boolean; onChange: (checked: boolean) => void }) {
  return (
    <label class="check">
      <input
        type="checkbox"
        checked={props.checked}
        onChange={(event) => props.onChange(event.currentTarget.checked)}
      />
      {props.label}
    </label>
  );
}

/** Options that show their own values. */
export function plainOptions(values: string[]): MenuOption[] {
  return values.map((value) => [value, value]);
}
