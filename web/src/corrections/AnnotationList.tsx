import { Download, History, Trash2, Upload } from "lucide-preact";
import { useRef, useState } from "preact/hooks";
import { type AnnotationRevision, annotationsUrl, type Feature } from "../api/annotations";
import type { Layer } from "../api/results";
import { useResource } from "../api/useResource";
import { count, dateTime } from "../format";
import { mayWrite } from "../session/session";
import type { Camera } from "../stage/camera";
import { Callout } from "../ui/Callout";
import { Dialog } from "../ui/Dialog";
import { IconButton } from "../ui/IconButton";
import { Loading } from "../ui/Placeholder";
import { announce } from "../ui/Toast";
import type { Editor } from "./editor";
import { colorOf, surroundings } from "./painting";
import { labelText } from "./questions";
import { featuresOf, importFeatures } from "./saving";

const PAGE = 50;

interface Props {
  editor: Editor;
  slideId: string;
  /** The slide's, for the name of a download. */
  name: string;
  layers: Layer[];
  camera: Camera;
}

/** A slide's annotations, newest first, with their import, export and history. */
export function AnnotationList({ editor, slideId, name, layers, camera }: Props) {
  const features = featuresOf(slideId) ?? [];
  const [shown, setShown] = useState(PAGE);
  const [showsHistory, setShowsHistory] = useState(false);
  const [importError, setImportError] = useState<Error>();
  const picker = useRef<HTMLInputElement>(null);
  const fileName = `${name.replace(/(\.ome)?\.\w+$/i, "")}.geojson`;

  const show = (feature: Feature) => {
    const box = surroundings([feature]);
    if (box) camera.show(box);
  };

  return (
    <section>
      <div class="section-title">
        <h2>{count(features.length, "annotation")}</h2>
        <div class="list-tools">
          {mayWrite.value && (
            <IconButton icon={Upload} label="Import GeoJSON" onClick={() => picker.current?.click()} />
          )}
          <a
            href={annotationsUrl(slideId)}
            download={fileName}
            aria-label="Export GeoJSON"
            title="Export GeoJSON"
          >
            <Download />
          </a>
          <IconButton icon={History} label="History" onClick={() => setShowsHistory(true)} />
        </div>
      </div>
      <input
        ref={picker}
        type="file"
        accept=".geojson,.json"
        hidden
        onChange={({ currentTarget }) =>
          importFile(editor, slideId, currentTarget).then(() => setImportError(undefined), setImportError)
        }
      />
      {importError && <Callout tone="error">{importError.message}</Callout>}
      {features.length === 0 && (
        <p class="muted">What is marked here goes into the next model that learns from this slide.</p>
      )}
      <ul class="annotations" aria-label="Annotations">
        {features
          .slice(-shown)
          .reverse()
          .map((feature) => (
            <li key={feature.id}>
              <button type="button" class="quiet" onClick={() => show(feature)}>
                <span class="class-color" style={{ background: colorOf(feature.label, layers) }} />
                <span class="clipped">{labelText(feature.label)}</span>
                <span class="clipped muted" title={feature.created_at && dateTime(feature.created_at)}>
                  {feature.author ?? "Not saved yet"}
                </span>
              </button>
              {mayWrite.value && (
                <IconButton
                  icon={Trash2}
                  label={`Remove ${labelText(feature.label)}`}
                  onClick={() => editor.apply({ slideId, add: [], remove: [feature] })}
                />
              )}
            </li>
          ))}
      </ul>
      {features.length > shown && (
        <button type="button" onClick={() => setShown(shown * 4)}>
          Show older ones
        </button>
      )}
      {showsHistory && (
        <HistoryDialog slideId={slideId} fileName={fileName} onClose={() => setShowsHistory(false)} />
      )}
    </section>
  );
}

function HistoryDialog({
  slideId,
  fileName,
  onClose,
}: {
  slideId: string;
  fileName: string;
  onClose: () => void;
}) {
  const url = annotationsUrl(slideId);
  const { data, error } = useResource<AnnotationRevision[]>(`${url}/history`);
  return (
    <Dialog title="History of the annotations" onClose={onClose}>
      {error && <Callout tone="error">{error.message}</Callout>}
      {!data && !error && <Loading what="the history" />}
      {data?.length === 0 && <p class="muted">Nobody has annotated this slide.</p>}
      <ol class="revisions">
        {data?.map(({ revision, author, created_at, added, removed }) => (
          <li key={revision}>
            <a href={`${url}?revision=${revision}`} download={fileName}>
              Revision {revision}
            </a>
            <span class="clipped">{author}</span>
            <span>
              {[added && `${added} added`, removed && `${removed} removed`].filter(Boolean).join(", ")}
            </span>
            <span class="muted">{dateTime(created_at)}</span>
          </li>
        ))}
      </ol>
    </Dialog>
  );
}

async function importFile(editor: Editor, slideId: string, picker: HTMLInputElement): Promise<void> {
  const [file] = picker.files ?? [];
  picker.value = ""; // so that the same file can be chosen again
  if (!file) return;
  const geojson = await new Response(file).json().catch(() => null);
  if (typeof geojson !== "object" || !geojson) {
    throw new Error(`${file.name} is not GeoJSON. Export the annotations from QuPath again.`);
  }
  const edit = await importFeatures(slideId, geojson);
  if (edit.add.length > 0) editor.record(edit);
  const replaced = edit.remove.length > 0 ? `, in place of ${count(edit.remove.length, "older one")}` : "";
  announce(`Imported ${count(edit.add.length, "annotation")}${replaced}.`);
}
