import { ChevronLeft, ChevronRight } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { setParams } from "../address";
import type { Page, SlideRow } from "../api/catalog";
import { count } from "../format";
import { IconButton } from "../ui/IconButton";
import { PAGE_SIZE } from "./query";

export function Pager({ page: { items, offset, total } }: { page: Page<SlideRow> }) {
  const turnTo = (first: number) => {
    setParams({ offset: first > 0 ? first : null });
    scrollTo(0, 0);
  };
  // Deleting the last page's slides must not leave the user on an empty page.
  useEffect(() => {
    if (offset >= total) turnTo(total - PAGE_SIZE);
  }, [offset, total]);

  if (offset === 0 && total <= PAGE_SIZE) return null;
  return (
    <nav class="pager" aria-label="Pages">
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
