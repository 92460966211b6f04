import { useState } from "preact/hooks";
import type { JobOptions, JobRow, Models } from "../api/catalog";
import { useResource } from "../api/useResource";
import { Callout } from "../ui/Callout";
import { Dialog } from "../ui/Dialog";
import { analyse } from "./actions";
import { defaultOptions, OptionFields } from "./OptionFields";
import { PixelSizeInput, parsePixelSize } from "./PixelSizeInput";

export function AnalyseDialog({ job, onClose }: { job: JobRow; onClose: () => void }) {
  const models = useResource<Models>("models");
  const [chosen, setChosen] = useState<JobOptions>();
  const [pixelSize, setPixelSize] = useState("");
  const [error, setError] = useState<Error>();
  const options =
    chosen ??
    (models.data && { ...defaultOptions(models.data, job.model), detect_tissue: job.detect_tissue });
  const problem = error ?? models.error;

  const submit = (event: Event) => {
    event.preventDefault();
    if (options)
      analyse(job.slide_id, { ...options, mpp: parsePixelSize(pixelSize) }).then(onClose, setError);
  };

  return (
    <Dialog title="Analyse again" onClose={onClose}>
      <form onSubmit={submit}>
        <p class="muted">The stored slide is used, and its earlier results are kept.</p>
        <div class="option-grid">
          {models.data && options && (
            <OptionFields models={models.data} options={options} onChange={setChosen} />
          )}
          <label class="field">
            Pixel size in µm
            <PixelSizeInput placeholder="As before" value={pixelSize} onInput={setPixelSize} />
          </label>
        </div>
        {problem && <Callout tone="error">{problem.message}</Callout>}
        <div class="dialog-actions">
          <button type="submit" class="primary" disabled={!options}>
            Analyse
          </button>
        </div>
      </form>
    </Dialog>
  );
}
