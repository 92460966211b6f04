import { useState } from "preact/hooks";
import type { JobOptions, Models } from "../api/catalog";
import { defaultOptions, OptionFields } from "../jobs/OptionFields";
import { FileDrop } from "./FileDrop";
import { enqueue } from "./queue";

export const LAST_MODEL_KEY = "milscope.model";

export function DropZone({ models }: { models: Models }) {
  const [options, setOptions] = useState(() => defaultOptions(models, localStorage.getItem(LAST_MODEL_KEY)));

  const choose = (chosen: JobOptions) => {
    localStorage.setItem(LAST_MODEL_KEY, chosen.model);
    setOptions(chosen);
  };
  const add = (files: File[]) => {
    for (const file of files) enqueue(file, options);
  };
  const description = models.items.find(({ name }) => name === options.model)?.description;

  return (
    <FileDrop
      label="Add slides"
      title="Drop slides anywhere on this page"
      hint="SVS, NDPI, TIFF and more. Zip a slide that has many files (MIRAX, DICOM)."
      footer={
        description && (
          <p class="about-model muted">
            <strong>{options.model}</strong> {description}
          </p>
        )
      }
      onFiles={add}
    >
      <OptionFields models={models} options={options} onChange={choose} />
    </FileDrop>
  );
}
