import { useState } from "preact/hooks";
import { change } from "../api/http";
import type { ModelCard } from "../api/results";
import { fileSize } from "../format";
import { ActionDialog } from "../ui/actions";
import { CheckField, TextField } from "../ui/fields";
import { announce } from "../ui/Toast";

/** What the service accepts as a model's name, for a text field. */
export const MODEL_NAME = {
  pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]*",
  maxLength: 64,
  title: "Letters, digits, dots, dashes and underscores, with no spaces, such as nodes-2",
};
const MOST_BYTES = 2 ** 30;

export function ImportDialog({ file, onClose }: { file: File; onClose: () => void }) {
  const [name, setName] = useState("");
  const [replace, setReplace] = useState(false);

  const send = async () => {
    // A browser may send a whole file before it reads the service's refusal.
    if (file.size > MOST_BYTES) throw new Error("This is no model’s file: those are at most 1 GiB.");
    const query = new URLSearchParams({ replace: String(replace), ...(name && { name }) });
    const card = await change<ModelCard>("POST", `models?${query}`, file);
    announce(`Imported ${card.name}`);
  };

  return (
    <ActionDialog title="Import a model" verb="Import" action={send} onClose={onClose}>
      <p class="muted">
        {file.name} · {fileSize(file.size)}
      </p>
      <div class="form-rows">
        <TextField label="Name" placeholder="Its own name" value={name} onChange={setName} {...MODEL_NAME} />
        <CheckField label="Replace a model of that name" checked={replace} onChange={setReplace} />
      </div>
    </ActionDialog>
  );
}

export function RemoveDialog({ name, onClose }: { name: string; onClose: () => void }) {
  const remove = async () => {
    await change("DELETE", `models/${name}`);
    announce(`Removed ${name}`);
  };
  return (
    <ActionDialog title="Remove this model?" verb="Remove" isDanger action={remove} onClose={onClose}>
      <p>
        <strong>{name}</strong> will be removed for everyone, and jobs that still wait for it will fail. Its
        results are kept. To be able to bring it back, export it first.
      </p>
    </ActionDialog>
  );
}
