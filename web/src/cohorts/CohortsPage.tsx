import { Sheet } from "lucide-preact";
import { useState } from "preact/hooks";
import { numberParam } from "../address";
import type { Page as Listed } from "../api/catalog";
import type { CohortRow } from "../api/cohorts";
import { useResource } from "../api/useResource";
import { count, dateTime } from "../format";
import { mayWrite } from "../session/session";
import { Callout } from "../ui/Callout";
import { Page } from "../ui/Page";
import { PAGE_SIZE, Pager } from "../ui/Pager";
import { Loading, Placeholder } from "../ui/Placeholder";
import { announce } from "../ui/Toast";
import { FileDrop } from "../uploads/FileDrop";
import { TransferList } from "../uploads/TransferList";
import { isTable, uploadSlides } from "./files";
import { NewCohortDialog } from "./NewCohortDialog";
import "./cohorts.css";

const REFRESH_MS = 10_000;

export function CohortsPage() {
  const { latest: page, error } = useResource<Listed<CohortRow>>(
    `cohorts?limit=${PAGE_SIZE}&offset=${numberParam("offset") ?? 0}`,
    () => REFRESH_MS,
  );
  const [dropped, setDropped] = useState<{ table: File; slides: File[] }>();

  const take = (files: File[]) => {
    const [table, second] = files.filter(isTable);
    if (!table) announce("A cohort starts from a table of labels, saved as CSV, TSV or xlsx.");
    else if (second) announce("Drop one table. The next step takes a second one that lists the slides.");
    else setDropped({ table, slides: files.filter((file) => file !== table) });
  };

  return (
    <Page section="Cohorts">
      {mayWrite.value && (
        <FileDrop
          label="Add a cohort"
          title="Drop a spreadsheet of labels, with or without its slides"
          hint="CSV, TSV or xlsx: one column names each slide’s file, and another holds what to predict."
          onFiles={take}
        />
      )}
      <TransferList />
      <div class="page-title">
        <h1>
          Cohorts <span class="muted">{page && count(page.total)}</span>
        </h1>
      </div>
      {error && <Callout tone="error">{error.message}</Callout>}
      {!page && !error && <Loading what="cohorts" />}
      {page && <div class="card">{page.total > 0 ? <CohortTable page={page} /> : <NoCohorts />}</div>}
      {dropped && (
        <NewCohortDialog
          table={dropped.table}
          slideCount={dropped.slides.length}
          onCreated={({ id }) => {
            uploadSlides(dropped.slides);
            location.assign(`#/cohorts/${id}`);
          }}
          onClose={() => setDropped(undefined)}
        />
      )}
    </Page>
  );
}

function CohortTable({ page }: { page: Listed<CohortRow> }) {
  return (
    <>
      <table class="listing">
        <thead>
          <tr>
            <th scope="col">Cohort</th>
            <th scope="col">Table</th>
            <th scope="col">Runs</th>
            <th scope="col">Added</th>
          </tr>
        </thead>
        <tbody>
          {page.items.map(({ id, name, table, deleted_slides, runs, created_at }) => (
            <tr key={id}>
              <th scope="row">
                <a href={`#/cohorts/${id}`}>{name}</a>
                {deleted_slides > 0 && <p class="muted">{count(deleted_slides, "slide")} deleted</p>}
              </th>
              <td>{table}</td>
              <td>{count(runs)}</td>
              <td class="muted">{dateTime(created_at)}</td>
            </tr>
          ))}
        </tbody>
      </table>
      <Pager page={page} />
    </>
  );
}

function NoCohorts() {
  return (
    <Placeholder icon={Sheet} title="No cohorts yet">
      <p>
        A cohort is a set of slides with their labels. Train a model of your own on it, see where the model is
        wrong, correct it, and train again.
      </p>
    </Placeholder>
  );
}
