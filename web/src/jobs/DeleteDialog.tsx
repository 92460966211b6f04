import { useState } from "preact/hooks";
import type { SlideRow } from "../api/catalog";
import { change } from "../api/http";
import { Callout } from "../ui/Callout";
import { Dialog } from "../ui/Dialog";
import { announce } from "../ui/Toast";

export function DeleteDialog({ slide, onClose }: { slide: SlideRow; onClose: () => void }) {
  const [error, setError] = useState<Error>();

  const confirm = async () => {
    await change("DELETE", `slides/${slide.id}`);
    announce(`Deleted ${slide.name}`);
    onClose();
  };

  return (
    <Dialog title="Delete this slide?" onClose={onClose}>
      <p>
        <strong>{slide.name}</strong> and all its results will be removed from milscope. This cannot be
        undone.
        {slide.source === "registered" && " The file on the server’s disk is left as it is."}
      </p>
      {error && <Callout tone="error">{error.message}</Callout>}
      <form method="dialog" class="dialog-actions">
        <button type="submit">Keep</button>
        <button type="button" class="danger" onClick={() => confirm().catch(setError)}>
          Delete
        </button>
      </form>
    </Dialog>
  );
}
