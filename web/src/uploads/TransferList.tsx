import { Play, X } from "lucide-preact";
import { count, fileSize } from "../format";
import { IconButton } from "../ui/IconButton";
import { Prose } from "../ui/Prose";
import { discard, resume, type Transfer, transfers } from "./queue";

export function TransferList() {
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
