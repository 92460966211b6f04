import { Microscope, SearchX } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { isActive, type Models, type Page, type SlideRow } from "../api/catalog";
import { caller } from "../api/http";
import { useResource } from "../api/useResource";
import { mayWrite } from "../session/session";
import { Callout } from "../ui/Callout";
import logo from "../ui/logo.svg";
import { Loading, Placeholder } from "../ui/Placeholder";
import { TopBar } from "../ui/TopBar";
import { useTitle } from "../ui/useTitle";
import { DropZone } from "../uploads/DropZone";
import { TransferList } from "../uploads/TransferList";
import { Filters } from "./Filters";
import { Pager } from "./Pager";
import { clearFilters, isFiltered, lastList, listQuery, PAGE_SIZE } from "./query";
import { SlideTable } from "./SlideTable";
import "./worklist.css";

const BUSY_REFRESH_MS = 1000;
const IDLE_REFRESH_MS = 10_000;

export function Worklist() {
  const query = listQuery();
  const slides = useResource<Page<SlideRow>>(`slides?limit=${PAGE_SIZE}&${query}`, ({ items }) =>
    items.some(({ job }) => isActive(job)) ? BUSY_REFRESH_MS : IDLE_REFRESH_MS,
  );
  const models = useResource<Models>("models").data;
  const page = slides.latest;
  useTitle("Slides");
  useEffect(() => {
    lastList.value = { link: `#/?${query}`, slideIds: page?.items.map(({ id }) => id) ?? [] };
  }, [page]);

  return (
    <>
      <TopBar tools={<Identity />}>
        <a class="brand" href="#/">
          <img src={logo} alt="" width={28} height={28} /> milscope
        </a>
      </TopBar>
      <main class="worklist">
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
      </main>
    </>
  );
}

function Identity() {
  return (
    <>
      <a href="docs">API</a>
      <span class="identity">
        {caller.value?.name}
        {!mayWrite.value && " · read-only"}
      </span>
    </>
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
