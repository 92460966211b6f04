import { useState } from "preact/hooks";
import type { JobOptions, JobRow, Models } from "../api/catalog";
import { useResource } from "../api/useResource";
import { ActionDialog } from "../ui/actions";
import { Callout } from "../ui/Callout";
import { Dialog } from "../ui/Dialog";
import { analyse } from "./actions";
import { defaultOptions, OptionFields } from "./OptionFields";
import { PixelSizeInput, parseNumber } from "./PixelSizeInput";

const TITLE = "Analyse again";

/** It starts from the options of `job`, the analysis on show, and sends exactly what its fields say. */
export function AnalyseDialog({ job, onClose }: { job: JobRow; onClose: () => void }) {
  const { data: models, error } = useResource<Models>("models");
  const [chosen, setChosen] = useState<JobOptions>();
  const [pixelSize, setPixelSize] = useState(String(job.mpp ?? ""));
  if (error) {
    return (
      <Dialog title={TITLE} onClose={onClose}>
        <Callout tone="error">{error.message}</Callout>
      </Dialog>
    );
  }
  if (!models) return null;

  const options = chosen ?? {
    ...defaultOptions(models, job.model),
    precision: job.precision,
    detect_tissue: job.detect_tissue,
    quality_checks: job.quality_checks,
  };
  const start = () => analyse(job.slide_id, { ...options, mpp: parseNumber(pixelSize) });
  return (
    <ActionDialog title={TITLE} verb="Analyse" action={start} onClose={onClose}>
      <p class="muted">The stored slide is used, and its earlier results are kept.</p>
      <div class="option-grid">
        <OptionFields models={models} options={options} onChange={setChosen} />
        <label class="field">
          Pixel size in µm
          <PixelSizeInput placeholder="From the file" value={pixelSize} onInput={setPixelSize} />
        </label>
      </div>
    </ActionDialog>
  );
}
