import { useState } from "preact/hooks";
import { regionUrl } from "../api/results";
import { area, count } from "../format";
import type { Analysis } from "../slide/analysis";
import { Picture } from "../ui/Picture";
import { useKeys } from "../ui/useKeys";
import { findLesions } from "./findings";
import { THUMBNAIL_PX, Thumbnails } from "./Thumbnails";
import type { TilePointer } from "./useTilePointer";

const SHOWN_AT_FIRST = 4;

/** The result's lesions, and then the places that come nearest to being one. F steps through both. */
export function Lesions({
  analysis: { slideId, result },
  pointer,
}: {
  analysis: Analysis;
  pointer: TilePointer;
}) {
  const all = findLesions(result);
  const [likely, suspect] = [all.filter((it) => it.isLikely), all.filter((it) => !it.isLikely)];
  const place = all.findIndex(pointer.isChosen);
  const step = (to: number) => all.length > 0 && pointer.choose(all.at(to % all.length));
  useKeys({ f: () => step(place + 1), F: () => step(Math.max(place, 0) - 1) });
  const [showsAll, setShowsAll] = useState(false);
  const isShown = (rank: number) =>
    showsAll || rank < SHOWN_AT_FIRST || rank === place || !!all[rank]?.lesion.category;

  const isNegative = result.prediction === result.negative_class;

  if (all.length === 0) return null;
  return (
    <section aria-label="Lesions">
      <div class="section-title">
        <h2>
          {likely.length > 0
            ? count(likely.length, "lesion")
            : isNegative
              ? "No lesion found"
              : "No distinct lesion"}
        </h2>
        <span class="gallery-note muted">
          <kbd>F</kbd> to step
        </span>
      </div>
      {likely.length > 0 && (
        <ol class="lesions" aria-label="Lesions, strongest first">
          {likely.map(
            (finding, rank) =>
              isShown(rank) && (
                <li key={rank}>
                  <button type="button" aria-current={rank === place} onClick={() => pointer.choose(finding)}>
                    <Picture src={regionUrl(slideId, finding.box, THUMBNAIL_PX)} />
                    <span>
                      <strong>
                        {finding.lesion.length_mm.toFixed(2)} mm · {finding.lesion.label}
                      </strong>
                      <span class="muted">
                        {area(finding.lesion.area_mm2)} · probability {finding.caption}
                      </span>
                      {finding.lesion.category && <span>Estimated: {finding.lesion.category}</span>}
                    </span>
                  </button>
                </li>
              ),
          )}
        </ol>
      )}
      {likely.some((_, rank) => !isShown(rank)) && (
        <button type="button" onClick={() => setShowsAll(true)}>
          Show all {count(likely.length)}
        </button>
      )}
      {suspect.length > 0 && (
        <div class="suspect-places">
          <p class="caption">Most suspect places, which are not findings</p>
          <Thumbnails slideId={slideId} label="Most suspect places" findings={suspect} pointer={pointer} />
        </div>
      )}
      <p class="unseen" aria-live="polite">
        {place >= 0 &&
          `Showing ${place < likely.length ? "lesion" : "suspect place"} ${place + 1} of ${all.length}`}
      </p>
    </section>
  );
}
