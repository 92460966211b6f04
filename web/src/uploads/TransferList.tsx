import { Files, Play, X } from "lucide-preact";
import { change } from "../api/http";
import { count, dateTime, fileSize } from "../format";
import { ActionButton } from "../ui/actions";
import { IconButton } from "../ui/IconButton";
import { Prose } from "../ui/Prose";
import { type Copy, copies, discard, resume, type Transfer, transfers } from "./queue";

/** The uploads under way, and those that turned out to repeat a slide. */
export function TransferList() {
  return (
    <>
      <UnderWay />
      <Copies />
    </>
  );
}

function Copies() {
  const all = copies.value;
  if (all.length === 0) return null;
  const dismiss = (copy: Copy) => {
    copies.value = copies.value.filter((other) => other !== copy);
  };
  const remove = (copy: Copy) => change("DELETE", `slides/${copy.slide.id}`).then(() => dismiss(copy));
  return (
    <section class="copies card" aria-label="Slides uploaded twice" aria-live="polite">
      <h2>
        <Files /> {count(all.length, "slide")} uploaded twice
      </h2>
      <ul>
        {all.map((copy) => (
          <li key={copy.slide.id}>
            <p>
              <strong>{copy.slide.name}</strong> has the same content as{" "}
              {copy.original.name === copy.slide.name ? (
                "the slide of that name"
              ) : (
                <strong>{copy.original.name}</strong>
              )}
              , added {dateTime(copy.original.created_at)}.
            </p>
            <ActionButton once action={() => remove(copy)}>
              Delete the new copy
            </ActionButton>
            <button type="button" onClick={() => dismiss(copy)}>
              Keep both
            </button>
          </li>
        ))}
      </ul>
    </section>
  );
}

function UnderWay() {
  const all = transfers.value;
  if (all.length === 0) return null;
  const bytesLeft = all.reduce((sum, { file, sentBytes }) => sum + file.size - sentBytes, 0);
  return (
    <section class="transfers card" aria-label="Uploads">
      <h2 class="caption">
        {count(all.length, "upload")} · {fileSize(bytesLeft)} to go
      </h2>
      <ul>
        {all.map((transfer) => (
          <TransferRow key={transfer.id} transfer={transfer} />
        ))}
      </ul>
    </section>
  );
}

function TransferRow({ transfer }: { transfer: Transfer }) {
  const { file, state, sentBytes, error } = transfer;
  return (
    <li>
      <span class="clipped">{file.name}</span>
      {state === "failed" ? (
        <span class="failure" role="alert">
          <Prose text={error ?? ""} />
        </span>
      ) : (
        <progress aria-label={`Upload of ${file.name}`} max={file.size} value={sentBytes} />
      )}
      <span class="muted">
        {state === "waiting" ? "Waiting" : `${fileSize(sentBytes)} of ${fileSize(file.size)}`}
      </span>
      <span class="row-actions">
        {state === "failed" && (
          <IconButton icon={Play} label={`Resume ${file.name}`} onClick={() => resume(transfer)} />
        )}
        <IconButton icon={X} label={`Cancel the upload of ${file.name}`} onClick={() => discard(transfer)} />
      </span>
    </li>
  );
}
