import { regionUrl } from "../api/results";
import { Picture } from "../ui/Picture";
import { useKeys } from "../ui/useKeys";
import type { Finding } from "./findings";
import type { TilePointer } from "./useTilePointer";

export const THUMBNAIL_PX = 160;

interface Props {
  slideId: string;
  label: string;
  findings: Finding[];
  pointer: TilePointer;
}

export function Thumbnails({ slideId, label, findings, pointer }: Props) {
  return (
    <ol class="thumbnails" aria-label={label}>
      {findings.map((finding, rank) => {
        const src = regionUrl(slideId, finding.box, THUMBNAIL_PX);
        return (
          <li key={src}>
            <button
              type="button"
              aria-label={`Number ${rank + 1}: ${finding.caption}`}
              aria-current={pointer.isChosen(finding)}
              onClick={() => pointer.choose(finding)}
            >
              <Picture src={src} />
              <span>{finding.caption}</span>
            </button>
          </li>
        );
      })}
    </ol>
  );
}

/** Thumbnails that N and P step through, under a note that says so. A view has one such list at most. */
export function SteppedThumbnails({ note, ...props }: Props & { note: string }) {
  const { findings, pointer } = props;
  const place = findings.findIndex(pointer.isChosen);
  useKeys({
    n: () => pointer.choose(findings[(place + 1) % findings.length]),
    p: () => pointer.choose(findings.at(Math.max(place, 0) - 1)),
  });
  return (
    <>
      <p class="gallery-note muted">
        <span class="clipped">{note}</span>
        <span>
          <kbd>N</kbd> <kbd>P</kbd> to step
        </span>
      </p>
      <Thumbnails {...props} />
      <p class="unseen" role="status">
        {place >= 0 && `Showing ${place + 1} of ${findings.length}: ${findings[place]?.caption}`}
      </p>
    </>
  );
}
