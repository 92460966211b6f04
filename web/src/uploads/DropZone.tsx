import { Upload } from "lucide-preact";
import { useRef, useState } from "preact/hooks";
import type { JobOptions, Models } from "../api/catalog";
import { defaultOptions, OptionFields } from "../jobs/OptionFields";
import { enqueue } from "./queue";
import { useDroppedFiles } from "./useDroppedFiles";
import "./uploads.css";

const LAST_MODEL_KEY = "milscope.model";

export function DropZone({ models }: { models: Models }) {
  const picker = useRef<HTMLInputElement>(null);
  const [options, setOptions] = useState(() => defaultOptions(models, localStorage.getItem(LAST_MODEL_KEY)));

  const choose = (chosen: JobOptions) => {
    localStorage.setItem(LAST_MODEL_KEY, chosen.model);
    setOptions(chosen);
  };
  const add = (files: Iterable<File>) => {
    for (const file of files) enqueue(file, options);
  };
  const description = models.items.find(({ name }) => name === options.model)?.description;
  const isDragging = useDroppedFiles(add);

  return (
    <section class={isDragging ? "drop-zone dragging" : "drop-zone"} aria-label="Add slides">
      <Upload />
      <div>
        <h2>Drop slides anywhere on this page</h2>
        <p class="muted">SVS, NDPI, TIFF and more. Zip a slide that has many files (MIRAX, DICOM).</p>
      </div>
      <OptionFields models={models} options={options} onChange={choose} />
      <button type="button" class="primary" onClick={() => picker.current?.click()}>
        Choose files
      </button>
      {description && (
        <p class="about-model muted">
          <strong>{options.model}</strong> {description}
        </p>
      )}
      <input
        ref={picker}
        type="file"
        multiple
        hidden
        onChange={({ currentTarget }) => {
          add(currentTarget.files ?? []);
          currentTarget.value = ""; // so that the same file can be chosen again
        }}
      />
    </section>
  );
}
