import { useState } from "preact/hooks";
import { isActive, type JobRow, needsPixelSize } from "../api/catalog";
import { isFirstClick, useAction } from "../ui/actions";
import { Prose } from "../ui/Prose";
import { analyse, cancel, optionsOf } from "./actions";
import { PixelSizeInput, parseNumber } from "./PixelSizeInput";

/** Asks for the slide's pixel size, and repeats the job with it. Give it the job's id as its key. */
export function PixelSizeForm({ job }: { job: JobRow }) {
  const [text, setText] = useState(String(job.mpp ?? ""));
  const isNeeded = needsPixelSize(job); // otherwise an empty field goes back to the file's own
  const [error, setError] = useState<Error>();
  const start = async () => {
    await analyse(job.slide_id, { ...optionsOf(job), mpp: parseNumber(text) });
    // A job with the wrong size need not finish. If it just has, the refusal to cancel it does no harm.
    if (isActive(job)) await cancel(job).catch(() => {});
  };
  const { run, isBusy } = useAction(start, setError, { once: true });

  const submit = (event: Event) => {
    event.preventDefault();
    run();
  };

  return (
    <form class="pixel-size" onSubmit={submit}>
      <label>
        <PixelSizeInput
          required={isNeeded}
          placeholder={isNeeded ? "" : "File’s"}
          value={text}
          onInput={setText}
        />{" "}
        µm per pixel
      </label>
      <button
        type="submit"
        aria-busy={isBusy}
        onClick={(event) => isFirstClick(event) || event.preventDefault()}
      >
        Analyse
      </button>
      {error && (
        <p class="failure" role="alert">
          <Prose text={error.message} />
        </p>
      )}
      <p class="muted">Scanners use about 0.25 at 40× and 0.5 at 20×.</p>
    </form>
  );
}

/** The pixel size that a user typed for this job, with a way to correct it. */
export function TypedPixelSize({ job }: { job: JobRow }) {
  const [isEditing, setEditing] = useState(false);
  return (
    <div class="job-state typed-pixel-size">
      {isEditing ? <PixelSizeForm job={job} /> : <span class="muted">Typed in: {job.mpp} µm per pixel</span>}
      {!isEditing && (
        <button type="button" aria-label="Change the pixel size" onClick={() => setEditing(true)}>
          Change
        </button>
      )}
    </div>
  );
}
