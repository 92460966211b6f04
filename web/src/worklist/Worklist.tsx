import { Microscope, SearchX } from "lucide-preact";
import { useLayoutEffect } from "preact/hooks";
import { currentLink } from "../address";
import { isActive, type Page as Listed, type Models, type SlideRow } from "../api/catalog";
import { useResource } from "../api/useResource";
import { mayWrite } from "../session/session";
import { lastList } from "../slide/lastList";
import { Callout } from "../ui/Callout";
import { Page, slidesLink } from "../ui/Page";
import { PAGE_SIZE, Pager } from "../ui/Pager";
import { Loading, Placeholder } from "../ui/Placeholder";
import { DropZone } from "../uploads/DropZone";
import { TransferList } from "../uploads/TransferList";
import { Filters } from "./Filters";
import { clearFilters, isFiltered, listQuery } from "./query";
import { SlideTable } from "./SlideTable";
import "./worklist.css";

const BUSY_REFRESH_MS = 1000;
const IDLE_REFRESH_MS = 10_000;

export function Worklist() {
  const query = listQuery();
  const slides = useResource<Listed<SlideRow>>(`slides?limit=${PAGE_SIZE}&${query}`, ({ items }) =>
    items.some(({ job }) => isActive(job)) ? BUSY_REFRESH_MS : IDLE_REFRESH_MS,
  );
  const { data: models, error: modelsError } = useResource<Models>("models");
  // The drop zone stands above the list and needs the models. The list waits for it, so that it never jumps.
  const page = models || modelsError ? slides.latest : undefined;
  useLayoutEffect(() => {
    const listed = page?.items.map(({ id }) => ({ id, link: `#/slides/${id}` })) ?? [];
    slidesLink.value = new URL(currentLink()).hash;
    lastList.value = { title: "Slides", link: slidesLink.value, slides: listed };
  }, [page, String(query)]);

  return (
    <Page section="Slides">
      {mayWrite.value && models && <DropZone models={models} />}
      <TransferList />
      <Filters page={page} />
      {slides.error && <Callout tone="error">{slides.error.message}</Callout>}
      {!page && !slides.error && <Loading what="slides" />}
      {page && (
        <div class="card">
          {page.total > 0 ? <SlideTable slides={page.items} models={models} /> : <NoSlides />}
          {page.total > 0 && <Pager page={page} />}
        </div>
      )}
    </Page>
  );
}

function NoSlides() {
  return isFiltered() ? (
    <Placeholder icon={SearchX} title="No slide matches">
      <button type="button" onClick={clearFilters}>
        Clear the search and filters
      </button>
    </Placeholder>
  ) : (
    <Placeholder icon={Microscope} title="No slides yet">
      <p>
        {mayWrite.value
          ? "Drop in one slide or fifty. Each is analysed as soon as it has arrived."
          : "Slides appear here when a colleague uploads them."}
      </p>
    </Placeholder>
  );
}
