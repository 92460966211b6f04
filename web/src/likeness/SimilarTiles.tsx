import { X } from "lucide-preact";
import { useEffect, useMemo, useRef } from "preact/hooks";
import { type SimilarTiles as Found, type Likeness, type MatchElsewhere, regionUrl } from "../api/results";
import { type Resource, useResource } from "../api/useResource";
import { tileFinding } from "../evidence/findings";
import { SteppedThumbnails, THUMBNAIL_PX } from "../evidence/Thumbnails";
import { type TilePointer, withSurroundings } from "../evidence/useTilePointer";
import { count } from "../format";
import { centreOf, writeBox, writePoints } from "../geometry";
import type { Analysis } from "../slide/analysis";
import { Callout } from "../ui/Callout";
import { IconButton } from "../ui/IconButton";
import { Picture } from "../ui/Picture";
import { Loading } from "../ui/Placeholder";
import { closeLikeness, type Example } from "./useLikeness";
import "./likeness.css";

const SHOWN_HERE = 8;

interface Props {
  analysis: Analysis;
  example: Example;
  likeness: Resource<Likeness>;
  pointer: TilePointer;
}

/** The tiles nearest to the example, on this slide and on others. */
export function SimilarTiles({ analysis, example, likeness: { data, error }, pointer }: Props) {
  const { jobId, slideId, tiles } = analysis;
  const elsewhere = useResource<Found>(data ? `jobs/${jobId}/similar-tiles?${example.query}` : null);
  const findings = useMemo(
    () =>
      (tiles && data?.nearest.slice(0, SHOWN_HERE).map(({ tile }) => tileFinding(tiles, data.layer, tile))) ??
      [],
    [tiles, data],
  );
  const title = useRef<HTMLDivElement>(null);
  useEffect(() => title.current?.scrollIntoView({ block: "nearest" }), [example]);

  return (
    <section class="similar-tiles" aria-label="Similar tiles">
      <div ref={title} class="example">
        <Picture src={regionUrl(slideId, example.box, THUMBNAIL_PX)} />
        <div>
          <h2>Tiles like this {example.kind === "tile" ? "one" : "region"}</h2>
          {data && example.kind === "region" && <p class="muted">{count(data.chosen.length, "tile")}</p>}
        </div>
        <IconButton icon={X} label="Close the similar tiles" onClick={closeLikeness} />
      </div>
      {error && <Callout tone="error">{error.message}</Callout>}
      {!data && !error && <Loading what="the likeness" />}
      {data && (
        <>
          <SteppedThumbnails
            note={findings.length > 0 ? "On this slide" : "This slide has no other tile"}
            slideId={slideId}
            label="Nearest on this slide"
            findings={findings}
            pointer={pointer}
          />
          <OtherSlides {...elsewhere} />
        </>
      )}
    </section>
  );
}

function OtherSlides({ data, error }: Resource<Found>) {
  if (error) return <Callout tone="error">{error.message}</Callout>;
  if (!data) return <Loading what="other slides" />;
  const { matches, searched_slides, skipped_slides } = data;
  return (
    <>
      <p class="gallery-note muted">
        {searched_slides > 0
          ? `On ${count(searched_slides, "other slide")}`
          : "No other slide can be searched"}
      </p>
      <ol class="thumbnails" aria-label="Nearest on other slides">
        {matches.map((match) => (
          <li key={`${match.job_id} ${match.tile}`}>
            <a href={linkTo(match)} title={match.slide_name}>
              <Picture src={regionUrl(match.slide_id, match.box, THUMBNAIL_PX)} />
              <span>{match.likeness.toFixed(2)}</span>
              <span class="clipped">{match.slide_name}</span>
            </a>
          </li>
        ))}
      </ol>
      {skipped_slides > 0 && (
        <Callout tone="note">
          {`Not searched: ${count(skipped_slides, "slide")} with no stored features of this encoder and tile size. Analyse a slide with this model to include it.`}
        </Callout>
      )}
    </>
  );
}

function linkTo({ slide_id, job_id, box }: MatchElsewhere): string {
  const view = writeBox(withSurroundings(box, box.width));
  return `#/slides/${slide_id}?job=${job_id}&at=${writePoints([centreOf(box)])}&box=${view}`;
}
