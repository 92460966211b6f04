import { useState } from "preact/hooks";
import type { Cohort } from "../api/cohorts";
import { change } from "../api/http";
import { ActionDialog } from "../ui/actions";
import { announce } from "../ui/Toast";

export function ReplaceTableDialog({ cohort, onClose }: { cohort: Cohort; onClose: () => void }) {
  const [form] = useState(() => new FormData());
  const replace = async () => {
    await change("PATCH", `cohorts/${cohort.id}/tables`, form);
    announce("The table is replaced.");
  };
  const field = (part: string, label: string) => (
    <label class="field">
      {label}
      <input
        type="file"
        required={!cohort.slide_table}
        onChange={({ currentTarget: { files } }) =>
          files?.[0] ? form.set(part, files[0]) : form.delete(part)
        }
      />
    </label>
  );
  return (
    <ActionDialog title="Replace the table" verb="Replace" action={replace} onClose={onClose}>
      <p class="muted">
        The runs are kept. So are the corrections, which still override the new table’s cells.
      </p>
      <div class="form-rows">
        {field("table", `In place of ${cohort.table}`)}
        {cohort.slide_table && field("slide_table", `In place of ${cohort.slide_table}`)}
      </div>
    </ActionDialog>
  );
}
