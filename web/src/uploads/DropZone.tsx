import { useState } from "preact/hooks";
import type { JobOptions, Models } from "../api/catalog";
import { defaultOptions, OptionFields } from "../jobs/OptionFields";
import { remembered } from "../session/remembered";
import { FileDrop } from "./FileDrop";
import { enqueue } from "./queue";

export const LAST_MODEL_KEY = "milscope.model";

// The browser keeps the model. The other options last only for this tab, so "Urgent" is not left on for good.
const otherOptions = remembered<Partial<JobOptions>>("upload-options", {});

export function DropZone({ models }: { models: Models }) {
  // Kept as state, so that a choice in another tab cannot change this one's model unseen.
  const [model, setModel] = useState(() => localStorage.getItem(LAST_MODEL_KEY));
  const options = { ...defaultOptions(models, model), ...otherOptions.value };

  const choose = ({ model, ...others }: JobOptions) => {
    localStorage.setItem(LAST_MODEL_KEY, model);
    setModel(model);
    otherOptions.value = others;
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
