import { useState } from "preact/hooks";
import type { Cohort } from "../api/cohorts";
import { change } from "../api/http";
import { count } from "../format";
import { ActionDialog } from "../ui/actions";
import { TextField } from "../ui/fields";

interface Props {
  table: File;
  slideCount: number;
  onCreated: (cohort: Cohort) => void;
  onClose: () => void;
}

export function NewCohortDialog({ table, slideCount, onCreated, onClose }: Props) {
  const [name, setName] = useState(table.name.replace(/\.\w+$/, ""));
  const [slideTable, setSlideTable] = useState<File>();
  const [features, setFeatures] = useState("");

  const create = async () => {
    const form = new FormData();
    const parts = { table, name: name.trim(), slide_table: slideTable, features: features.trim() };
    for (const [key, part] of Object.entries(parts)) if (part) form.set(key, part);
    onCreated(await change<Cohort>("POST", "cohorts", form));
  };

  return (
    <ActionDialog title="New cohort" verb="Create" action={create} onClose={onClose}>
      <p class="muted">
        The rows of {table.name} are matched to slides by name.{" "}
        {slideCount > 0
          ? `${count(slideCount, "slide")} will be uploaded with it.`
          : "Slides may be uploaded before or after."}
      </p>
      <div class="form-rows">
        <TextField label="Name" required maxLength={200} value={name} onChange={setName} />
        <details>
          <summary>A table of patients, or feature files</summary>
          <div class="form-rows">
            <label class="field">
              Table of slides
              <input type="file" onChange={(event) => setSlideTable(event.currentTarget.files?.[0])} />
              <small>If the first table has a row for each patient, this one names their slides.</small>
            </label>
            <TextField
              label="Features"
              hint="A folder of feature files on the server, to use in place of slides."
              value={features}
              onChange={setFeatures}
            />
          </div>
        </details>
      </div>
    </ActionDialog>
  );
}
