import { ChevronLeft, ChevronRight } from "lucide-preact";
import { useEffect, useRef } from "preact/hooks";
import { numberParam, pushParams, setParams } from "../address";
import type { Page } from "../api/catalog";
import { count } from "../format";
import { IconButton } from "./IconButton";

export const PAGE_SIZE = 50;

/** The page that the address names, of a list that the browser holds whole. */
export function pageOf<Item>(all: Item[]): Page<Item> {
  const offset = Math.max(0, numberParam("offset") ?? 0);
  return { items: all.slice(offset, offset + PAGE_SIZE), total: all.length, offset, limit: PAGE_SIZE };
}

function pageFrom(first: number) {
  return { offset: first > 0 ? first : null };
}

/** Buttons for the previous and the next page. Put it at the foot of its list. */
export function Pager({ page: { items, offset, total } }: { page: Page<unknown> }) {
  const nav = useRef<HTMLElement>(null);
  const turnTo = (first: number) => {
    pushParams(pageFrom(first));
    nav.current?.parentElement?.scrollIntoView();
  };
  // Deleting the last page's slides must not leave the user on an empty page.
  useEffect(() => {
    if (offset >= total) setParams(pageFrom(total - PAGE_SIZE));
  }, [offset, total]);

  if (offset === 0 && total <= PAGE_SIZE) return null;
  return (
    <nav ref={nav} class="pager" aria-label="Pages">
      <span class="muted" role="status">
        {count(offset + 1)}–{count(offset + items.length)} of {count(total)}
      </span>
      <IconButton
        icon={ChevronLeft}
        label="Previous page"
        disabled={offset === 0}
        onClick={() => turnTo(offset - PAGE_SIZE)}
      />
      <IconButton
        icon={ChevronRight}
        label="Next page"
        disabled={offset + PAGE_SIZE >= total}
        onClick={() => turnTo(offset + PAGE_SIZE)}
      />
    </nav>
  );
}
