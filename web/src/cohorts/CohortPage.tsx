import { FileUp, Trash2 } from "lucide-preact";
import { useEffect, useState } from "preact/hooks";
import { isActive, type Page as Listed } from "../api/catalog";
import type { Cohort, CohortRow, CohortSlide, Study, StudyKind } from "../api/cohorts";
import { change, revision } from "../api/http";
import { useResource } from "../api/useResource";
import { count, words } from "../format";
import { RunPage } from "../runs/RunPage";
import { RunTable } from "../runs/RunTable";
import { StudyDialog } from "../runs/StartDialog";
import { mayWrite } from "../session/session";
import { ActionButton, ActionDialog } from "../ui/actions";
import { Callout } from "../ui/Callout";
import { IconButton } from "../ui/IconButton";
import { Page } from "../ui/Page";
import { Loading } from "../ui/Placeholder";
import { announce } from "../ui/Toast";
import { FileDrop } from "../uploads/FileDrop";
import { TransferList } from "../uploads/TransferList";
import { isTable, uploadSlides } from "./files";
import { LabelTable } from "./LabelTable";
import { ProblemList, problemsOf } from "./ProblemList";
import { ReplaceTableDialog } from "./ReplaceTableDialog";
import { TargetCard } from "./TargetCard";
import { type Edits, useEdits } from "./useEdits";
import "./cohorts.css";

const BUSY_REFRESH_MS = 1000;
const WATCH_MS = 2000;
const IDLE_REFRESH_MS = 15_000;
const MOST_RUNS = 500;

/** A cohort, or one of its runs. */
export function CohortPage({ cohortId, runId }: { cohortId: string; runId?: string }) {
  // A large cohort is slow to read, so only its revision is watched closely.
  const watched = useResource<CohortRow>(`cohorts/${cohortId}/summary`, () => WATCH_MS).data;
  const cohort = useResource<Cohort>(`cohorts/${cohortId}`, () => IDLE_REFRESH_MS);
  const isBehind = watched && cohort.data && watched.revision > cohort.data.revision;
  useEffect(() => void (isBehind && revision.value++), [isBehind, watched?.revision]);
  const runs = useResource<Listed<Study>>(`cohorts/${cohortId}/jobs?limit=${MOST_RUNS}`, ({ items }) =>
    items.some(isActive) ? BUSY_REFRESH_MS : IDLE_REFRESH_MS,
  );
  useEffect(() => void scrollTo(0, 0), [runId]);
  const error = cohort.error ?? runs.error;
  return (
    <Page section="Cohorts" title={cohort.data?.name}>
      {error && <Callout tone="error">{error.message}</Callout>}
      {!cohort.data || !runs.data ? (
        !error && <Loading what="the cohort" />
      ) : runId ? (
        <RunPage key={runId} runId={runId} cohort={cohort.data} runs={runs.data.items} />
      ) : (
        <Overview cohort={cohort.data} runs={runs.data.items} />
      )}
    </Page>
  );
}

function Overview({ cohort: fetched, runs }: { cohort: Cohort; runs: Study[] }) {
  const edits = useEdits(fetched);
  const { cohort } = edits;
  const missing = cohort.slides.filter(isMissing).length;
  const problems = problemsOf(cohort);
  const faultyRows = new Set(problems.map(({ subject }) => subject?.row));
  const faulty = cohort.slides.filter(({ row, label }) => faultyRows.has(row) && label);
  return (
    <>
      <div class="page-title">
        <div>
          <h1>{cohort.name}</h1>
          <p class="muted">
            {[cohort.table, cohort.slide_table, cohort.features].filter(Boolean).join(" · ")}
            {cohort.deleted_slides > 0 && ` · ${count(cohort.deleted_slides, "slide")} deleted`}
          </p>
        </div>
        {mayWrite.value && <Actions cohort={cohort} runs={runs} edits={edits} />}
      </div>
      {mayWrite.value && missing > 0 && !cohort.features && (
        <FileDrop
          label="Add slides"
          title={`${count(missing, "row")} without a slide`}
          hint="Drop the slides anywhere on this page. Each finds its row by its name."
          onFiles={(files) => uploadSlides(files.filter((file) => !isTable(file)))}
        />
      )}
      <TransferList />
      {runs.length > 0 && <RunTable cohort={cohort} runs={runs} />}
      <TargetCard cohort={cohort} onChange={edits.setOptions} />
      <ProblemList problems={problems}>
        {mayWrite.value && cohort.target && faulty.length > 1 && (
          <ActionButton
            action={() => edits.correct(faulty.map(({ slide, row }) => ({ slide, row, label: "" })))}
          >
            Leave out these {count(faulty.length, "row")}
          </ActionButton>
        )}
      </ProblemList>
      <LabelTable cohort={cohort} onCorrect={(label) => edits.correct([label])} />
    </>
  );
}

function Actions({ cohort, runs, edits }: { cohort: Cohort; runs: Study[]; edits: Edits }) {
  const [dialog, setDialog] = useState<"delete" | "replace">();
  // A run starts on the cohort as it was when its dialog opened, which then hides any later change.
  const [study, setStudy] = useState<{ kind: StudyKind; cohort: Cohort }>();
  const open = (kind: StudyKind) => edits.settled().then((seen) => seen && setStudy({ kind, cohort: seen }));
  const close = () => setDialog(undefined);
  const remove = async () => {
    await change("DELETE", `cohorts/${cohort.id}`);
    announce(`Deleted ${cohort.name}`);
    location.assign("#/cohorts");
  };
  return (
    <>
      <button
        type="button"
        class="primary"
        disabled={problemsOf(cohort).length > 0}
        onClick={() => open("train")}
      >
        Train
      </button>
      {(["evaluate", "analyse", "distil"] as const).map((kind) => (
        <button key={kind} type="button" onClick={() => open(kind)}>
          {words(kind)}
        </button>
      ))}
      <IconButton icon={FileUp} label="Replace the table" onClick={() => setDialog("replace")} />
      <IconButton icon={Trash2} label="Delete the cohort" onClick={() => setDialog("delete")} />
      {dialog === "delete" && (
        <ActionDialog title="Delete this cohort?" verb="Delete" isDanger action={remove} onClose={close}>
          <p>
            <strong>{cohort.name}</strong> will be removed with its table, corrected labels, runs and reports.
            This cannot be undone. Its slides, their annotations and the models that it trained are kept.
          </p>
        </ActionDialog>
      )}
      {dialog === "replace" && <ReplaceTableDialog cohort={cohort} onClose={close} />}
      {study && <StudyDialog {...study} runs={runs} onClose={() => setStudy(undefined)} />}
    </>
  );
}

/** A row that is left out needs no slide. */
function isMissing({ status, label }: CohortSlide): boolean {
  return (status === "missing" || status === "deleted") && label !== "";
}
