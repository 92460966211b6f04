import { Download, Trash2 } from "lucide-preact";
import { useState } from "preact/hooks";
import { param, setParams } from "../address";
import type { Models } from "../api/catalog";
import { change, inProject } from "../api/http";
import type { ModelCard } from "../api/results";
import { useResource } from "../api/useResource";
import { ModelDialog } from "../evidence/ModelDialog";
import { count, significant } from "../format";
import { WarningTags } from "../jobs/WarningTags";
import { mayWrite } from "../session/session";
import { ActionButton } from "../ui/actions";
import { Callout } from "../ui/Callout";
import { IconButton } from "../ui/IconButton";
import { Page } from "../ui/Page";
import { Loading } from "../ui/Placeholder";
import { announce } from "../ui/Toast";
import { LAST_MODEL_KEY } from "../uploads/DropZone";
import { FileDrop } from "../uploads/FileDrop";
import { ImportDialog, RemoveDialog } from "./dialogs";
import "./models.css";

const REFRESH_MS = 10_000;

export function ModelsPage() {
  const { data: models, error } = useResource<Models>("models", () => REFRESH_MS);
  const [files, setFiles] = useState<File[]>([]);
  const [toRemove, setToRemove] = useState<string>();
  const shown = models?.items.find(({ name }) => name === param("card"));
  const [file, ...laterFiles] = files;

  return (
    <Page section="Models">
      {mayWrite.value && (
        <FileDrop
          label="Import a model"
          title="Drop a model’s file to import it"
          hint="A .milscope file, exported here or elsewhere. To train a model, start from a cohort."
          onFiles={setFiles}
        />
      )}
      <div class="page-title">
        <h1>
          Models <span class="muted">{models && count(models.items.length)}</span>
        </h1>
      </div>
      {error && <Callout tone="error">{error.message}</Callout>}
      {!models && !error && <Loading what="models" />}
      {models && (
        <>
          <DefaultNotice models={models} />
          <div class="card">
            <table class="listing models">
              <thead>
                <tr>
                  <th scope="col">Model</th>
                  <th scope="col">Predicts</th>
                  <th scope="col" class="wide-only">
                    Encoder
                  </th>
                  <th scope="col">
                    <span class="unseen">Actions</span>
                  </th>
                </tr>
              </thead>
              <tbody>
                {models.items.map((card) => (
                  <ModelRow key={card.name} card={card} models={models} onRemove={setToRemove} />
                ))}
              </tbody>
            </table>
          </div>
        </>
      )}
      {mayWrite.value && (
        <p class="caption">
          An exported file holds digests of the training slides and patient ids. Whoever has it can test a
          guessed id against them.
        </p>
      )}
      {file && <ImportDialog key={file.name} file={file} onClose={() => setFiles(laterFiles)} />}
      {toRemove && <RemoveDialog name={toRemove} onClose={() => setToRemove(undefined)} />}
      {shown && <ModelDialog model={{ data: shown }} onClose={() => setParams({ card: null })} />}
    </Page>
  );
}

function DefaultNotice({ models }: { models: Models }) {
  if (!models.items.some(({ name }) => name === models.default)) {
    return <Callout tone="warning">{`The default model, ${models.default}, is missing or damaged.`}</Callout>;
  }
  if (!models.default_is_fixed || !mayWrite.value) return null;
  return (
    <Callout tone="note">
      The default cannot be chosen here, because the service was started with `MILSCOPE_DEFAULT_MODEL`.
    </Callout>
  );
}

interface RowProps {
  card: ModelCard;
  models: Models;
  onRemove: (name: string) => void;
}

function ModelRow({ card, models, onRemove }: RowProps) {
  const { name, features } = card;
  const isDefault = name === models.default;
  const isShipped = models.shipped.includes(name);
  const slides = Object.values(card.training_data?.slide_counts ?? {}).reduce((sum, each) => sum + each, 0);
  return (
    <tr>
      <th scope="row">
        <div class="verdict">
          <a href={`#/models?card=${name}`}>{name}</a>
          {isDefault && <span class="badge positive">Default</span>}
          {isShipped && <span class="badge">Ships with milscope</span>}
          <WarningTags warnings={card.doubts} />
        </div>
        <p class="muted">{card.description}</p>
      </th>
      <td>
        {card.task === "classes"
          ? card.classes.join(", ")
          : `${card.target ?? "Not recorded"} (${card.task})`}
        {slides > 0 && <p class="muted">Trained on {count(slides, "slide")}</p>}
      </td>
      <td class="wide-only">
        {features.encoder.name.split("/").pop()}
        <p class="muted">
          {features.tile_um ? `Tiles of ${significant(features.tile_um)} µm` : "Tile size not known"}
        </p>
      </td>
      <td>
        {mayWrite.value && (
          <span class="row-actions">
            {!isDefault && !models.default_is_fixed && (
              <ActionButton label={`Make default: ${name}`} action={() => makeDefault(name)}>
                Make default
              </ActionButton>
            )}
            <a
              class="button icon"
              href={inProject(`models/${name}/file`)}
              download=""
              title={`Export ${name}`}
            >
              <Download />
            </a>
            <IconButton
              icon={Trash2}
              label={`Remove ${name}`}
              disabled={isDefault || isShipped}
              onClick={() => onRemove(name)}
            />
          </span>
        )}
      </td>
    </tr>
  );
}

async function makeDefault(name: string): Promise<void> {
  await change("POST", `models/${name}/default`);
  localStorage.removeItem(LAST_MODEL_KEY); // or this browser's uploads would keep to its last choice
  announce(`${name} is now the default model.`);
}
