import type { JobOptions, Models } from "../api/catalog";

const URGENT_PRIORITY = 10;

interface Props {
  models: Models;
  options: JobOptions;
  onChange: (options: JobOptions) => void;
}

export function OptionFields({ models, options, onChange }: Props) {
  return (
    <>
      <label class="field">
        Model
        <select
          value={options.model}
          onChange={(e) => onChange({ ...options, model: e.currentTarget.value })}
        >
          {models.items.map(({ name }) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </label>
      <label class="field">
        Precision
        <select
          value={options.precision}
          onChange={(event) =>
            onChange({ ...options, precision: event.currentTarget.value as JobOptions["precision"] })
          }
        >
          <option value="exact">Exact</option>
          <option value="fast">Fast</option>
        </select>
      </label>
      <label class="field">
        Tissue detection
        <select
          value={String(options.detect_tissue)}
          onChange={(event) => onChange({ ...options, detect_tissue: event.currentTarget.value === "true" })}
        >
          <option value="true">On</option>
          <option value="false">Off</option>
        </select>
      </label>
      <label class="field">
        Focus and ink checks
        <select
          value={String(options.quality_checks)}
          onChange={(e) => onChange({ ...options, quality_checks: e.currentTarget.value === "true" })}
        >
          <option value="true">On</option>
          <option value="false">Off</option>
        </select>
      </label>
      <label class="field">
        Priority
        <select
          value={options.priority}
          onChange={(event) => onChange({ ...options, priority: Number(event.currentTarget.value) })}
        >
          <option value={0}>Normal</option>
          <option value={URGENT_PRIORITY}>Urgent</option>
        </select>
      </label>
    </>
  );
}

/** Plain options, with the preferred model if the service still has it. */
export function defaultOptions(models: Models, preferred: string | null): JobOptions {
  const isThere = models.items.some(({ name }) => name === preferred);
  return {
    model: preferred && isThere ? preferred : models.default,
    precision: "exact",
    priority: 0,
    detect_tissue: true,
    quality_checks: true,
  };
}
