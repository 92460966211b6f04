import { Plus, Trash2 } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { caller, DEFAULT_PROJECT } from "../api/http";
import type { NewToken, ProjectStorage, Storage, TokenRow } from "../api/types";
import { useResource } from "../api/useResource";
import { count, dateTime, fileSize } from "../format";
import { Callout } from "../ui/Callout";
import { IconButton } from "../ui/IconButton";
import { Page } from "../ui/Page";
import { Loading } from "../ui/Placeholder";
import { NewProjectDialog, NewTokenDialog, RemoveProjectDialog, RevokeDialog, TokenDialog } from "./dialogs";

const AFTER_CHANGES_ONLY = () => null; // measuring the disk is slow

export function ProjectsPage() {
  const { data: storage, error } = useResource<Storage>("storage", AFTER_CHANGES_ONLY);
  const tokens = useResource<TokenRow[]>("tokens", AFTER_CHANGES_ONLY);
  const [dialog, setDialog] = useState<ComponentChildren>();
  const [made, setMade] = useState<NewToken>();
  const close = () => setDialog(undefined);
  const problem = error ?? tokens.error;

  return (
    <Page section="Projects">
      <div class="page-title">
        <h1>Projects</h1>
        <button type="button" onClick={() => setDialog(<NewProjectDialog onClose={close} />)}>
          <Plus /> New project
        </button>
      </div>
      {problem && <Callout tone="error">{problem.message}</Callout>}
      {!storage && !error && <Loading what="projects" />}
      {storage && (
        <Projects
          storage={storage}
          onRemove={(name) => setDialog(<RemoveProjectDialog name={name} onClose={close} />)}
        />
      )}
      <div class="page-title">
        <h1>Tokens</h1>
        <button type="button" onClick={() => setDialog(<NewTokenDialog onMade={setMade} onClose={close} />)}>
          <Plus /> New token
        </button>
      </div>
      {tokens.data && (
        <Tokens
          tokens={tokens.data}
          onRevoke={(name) => setDialog(<RevokeDialog name={name} onClose={close} />)}
        />
      )}
      {dialog}
      {made && !dialog && <TokenDialog token={made} onClose={() => setMade(undefined)} />}
    </Page>
  );
}

const SIZES: [heading: string, key: keyof ProjectStorage & `${string}_bytes`][] = [
  ["Slides", "slide_bytes"],
  ["Features", "feature_bytes"],
  ["Results", "result_bytes"],
  ["Models", "model_bytes"],
];

function Projects({ storage, onRemove }: { storage: Storage; onRemove: (name: string) => void }) {
  const unneededBytes = Object.values(storage.unneeded).reduce((sum, each) => sum + each, 0);
  return (
    <>
      <div class="card">
        <table class="listing projects" aria-label="Projects">
          <thead>
            <tr>
              <th scope="col">Project</th>
              {SIZES.map(([heading]) => (
                <th key={heading} scope="col" class="figure wide-only">
                  {heading}
                </th>
              ))}
              <th scope="col" class="figure">
                On disk
              </th>
              <th scope="col">
                <span class="unseen">Actions</span>
              </th>
            </tr>
          </thead>
          <tbody>
            {storage.projects.map((each) => (
              <tr key={each.name}>
                <th scope="row">
                  {each.name}
                  <p class="muted">
                    {count(each.slides, "slide")} · {count(each.cohorts, "cohort")} ·{" "}
                    {count(each.models, "model")}
                  </p>
                </th>
                {SIZES.map(([heading, key]) => (
                  <td key={heading} class="figure wide-only">
                    {fileSize(each[key])}
                  </td>
                ))}
                <td class="figure">{fileSize(SIZES.reduce((sum, [, key]) => sum + each[key], 0))}</td>
                <td>
                  <IconButton
                    icon={Trash2}
                    label={`Remove ${each.name}`}
                    disabled={each.name === DEFAULT_PROJECT}
                    onClick={() => onRemove(each.name)}
                  />
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <p class="caption">
        {fileSize(storage.free_bytes)} is free. A slide that two projects have is counted for both.
        {unneededBytes > 0 && (
          <>
            {" "}
            Nothing needs another {fileSize(unneededBytes)}, which <code>milscope storage --prune</code>{" "}
            removes.
          </>
        )}
      </p>
    </>
  );
}

function Tokens({ tokens, onRevoke }: { tokens: TokenRow[]; onRevoke: (name: string) => void }) {
  if (tokens.length === 0) return <p class="muted">No token has been made yet.</p>;
  return (
    <div class="card">
      <table class="listing projects" aria-label="Tokens">
        <thead>
          <tr>
            <th scope="col">Name</th>
            <th scope="col">Reaches</th>
            <th scope="col" class="wide-only">
              Made
            </th>
            <th scope="col">
              <span class="unseen">Actions</span>
            </th>
          </tr>
        </thead>
        <tbody>
          {tokens.map(({ name, projects, read_only, created_at }) => (
            <tr key={name}>
              <th scope="row">
                {name} {read_only && <span class="badge">Read-only</span>}
              </th>
              <td>{projects.join(", ") || <em>Every project</em>}</td>
              <td class="wide-only">{dateTime(created_at)}</td>
              <td>
                <IconButton
                  icon={Trash2}
                  label={`Revoke ${name}`}
                  disabled={name === caller.value?.name}
                  onClick={() => onRevoke(name)}
                />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
