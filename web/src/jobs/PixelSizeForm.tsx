import { useState } from "preact/hooks";
import type { JobRow } from "../api/catalog";
import { announceError } from "../ui/Toast";
import { analyse } from "./actions";
import { PixelSizeInput, parseNumber } from "./PixelSizeInput";

/** Asks for what the file does not say, and analyses the stored slide with it. */
export function PixelSizeForm({ job }: { job: JobRow }) {
  const [text, setText] = useState("");

  const submit = (event: Event) => {
    event.preventDefault();
    const { model, precision, priority, detect_tissue } = job;
    analyse(job.slide_id, { model, precision, priority, detect_tissue, mpp: parseNumber(text) }).catch(
      announceError,
    );
  };

  return (
    <form class="pixel-size" onSubmit={submit}>
      <label>
        <PixelSizeInput required value={text} onInput={setText} /> µm per pixel
      </label>
      <button type="submit">Analyse</button>
      <p class="muted">
        The file gives none that can be trusted. Scanners use about 0.25 at 40× and 0.5 at 20×.
      </p>
    </form>
  );
}
