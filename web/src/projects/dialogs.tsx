import { useState } from "preact/hooks";
import { caller, change, DEFAULT_PROJECT } from "../api/http";
import type { NewToken } from "../api/types";
import { checkSession } from "../session/session";
import { ActionDialog } from "../ui/actions";
import { Dialog } from "../ui/Dialog";
import { CheckField, TextField } from "../ui/fields";
import { announce } from "../ui/Toast";

interface Props {
  onClose: () => void;
}

export function NewProjectDialog({ onClose }: Props) {
  const [name, setName] = useState("");
  const create = () => change("POST", "projects", { name }).then(checkSession);
  return (
    <ActionDialog title="New project" verb="Create" action={create} onClose={onClose}>
      <div class="form-rows">
        <TextField label="Name" value={name} onChange={setName} required maxLength={60} />
      </div>
    </ActionDialog>
  );
}

export function RemoveProjectDialog({ name, onClose }: Props & { name: string }) {
  const remove = () => change("DELETE", `projects/${encodeURIComponent(name)}`).then(checkSession);
  return (
    <ActionDialog title="Remove this project?" verb="Remove" isDanger action={remove} onClose={onClose}>
      <p>
        <strong>{name}</strong> can be removed once it has no slide, cohort, model or token.
      </p>
    </ActionDialog>
  );
}

export function NewTokenDialog({ onMade, onClose }: Props & { onMade: (token: NewToken) => void }) {
  const [name, setName] = useState("");
  const [isReadOnly, setReadOnly] = useState(false);
  const [reachesAll, setReachesAll] = useState(false);
  const [projects, setProjects] = useState<string[]>([]);

  const create = async () => {
    // The service takes no project to mean all of them, which nobody should grant by forgetting a tick.
    if (!reachesAll && projects.length === 0) throw new Error("Choose which projects the token reaches.");
    const asked = { name: name.trim(), read_only: isReadOnly, projects: reachesAll ? [] : projects };
    onMade(await change<NewToken>("POST", "tokens", asked));
  };

  return (
    <ActionDialog title="New token" verb="Create" action={create} onClose={onClose}>
      <div class="form-rows">
        <TextField
          label="Name"
          hint="Who will hold it. The audit log shows this name."
          value={name}
          onChange={setName}
          required
          maxLength={64}
        />
        <fieldset class="token-reach" aria-label="Projects">
          {!reachesAll &&
            (caller.value?.choices ?? [DEFAULT_PROJECT]).map((each) => (
              <CheckField
                key={each}
                label={`Reaches ${each}`}
                checked={projects.includes(each)}
                onChange={(isOn) =>
                  setProjects(isOn ? [...projects, each] : projects.filter((it) => it !== each))
                }
              />
            ))}
          <CheckField
            label="Reaches every project, and manages tokens"
            checked={reachesAll}
            onChange={setReachesAll}
          />
        </fieldset>
        <CheckField label="Read-only" checked={isReadOnly} onChange={setReadOnly} />
      </div>
    </ActionDialog>
  );
}

export function TokenDialog({ token, onClose }: Props & { token: NewToken }) {
  const shown = { "Sign-in link": new URL(`#token=${token.token}`, location.href).href, Token: token.token };
  return (
    <Dialog title={`The token of ${token.name}`} onClose={onClose}>
      <p>Copy it now. It cannot be shown again.</p>
      <div class="form-rows new-token">
        {Object.entries(shown).map(([label, value]) => (
          <label key={label} class="field">
            {label}
            <input type="text" readOnly value={value} onFocus={(event) => event.currentTarget.select()} />
          </label>
        ))}
      </div>
    </Dialog>
  );
}

export function RevokeDialog({ name, onClose }: Props & { name: string }) {
  const revoke = async () => {
    await change("DELETE", `tokens/${encodeURIComponent(name)}`);
    announce(`Revoked ${name}`);
  };
  return (
    <ActionDialog title="Revoke this token?" verb="Revoke" isDanger action={revoke} onClose={onClose}>
      <p>
        <strong>{name}</strong> will stop working at once, and every browser that signed in with it will be
        signed out.
      </p>
    </ActionDialog>
  );
}
