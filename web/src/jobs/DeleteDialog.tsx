import type { SlideRow } from "../api/catalog";
import { change } from "../api/http";
import { ActionDialog } from "../ui/actions";
import { announce } from "../ui/Toast";

export function DeleteDialog({ slide, onClose }: { slide: SlideRow; onClose: () => void }) {
  const confirm = async () => {
    await change("DELETE", `slides/${slide.id}`);
    announce(`Deleted ${slide.name}`);
  };

  return (
    <ActionDialog title="Delete this slide?" verb="Delete" isDanger action={confirm} onClose={onClose}>
      <p>
        <strong>{slide.name}</strong>, its annotations and all its results will be removed from milscope. This
        cannot be undone.
        {slide.source === "registered" && " The file on the server’s disk is left as it is."}
      </p>
    </ActionDialog>
  );
}
