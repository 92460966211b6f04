import type { StudySlide } from "../api/cohorts";
import { hazardRatio, percent } from "../format";
import { Pager, pageOf } from "../ui/Pager";
import { Picture } from "../ui/Picture";

export type Calls = Map<string, string | null>;

interface Props {
  slides: StudySlide[];
  /** Whether a call is either right or wrong, as a number never is. */
  isJudged: boolean;
  other?: { name: string; calls: Calls };
  onOpen: (slides: StudySlide[]) => void;
}

export function SlideRows({ slides, isJudged, other, onOpen }: Props) {
  const page = pageOf(slides);
  const hasLabels = slides.some(({ label }) => label !== null);
  const hasFolds = slides.some(({ fold }) => fold !== null);
  const call = (prediction: string | null, label: string | null) => {
    const tone = prediction === null ? "warning" : isJudged && prediction !== label ? "error" : "outlined";
    return <span class={`badge ${tone}`}>{prediction ?? "No call"}</span>;
  };
  return (
    <>
      <table class="listing">
        <thead>
          <tr>
            <th scope="col">Slide</th>
            {hasLabels && <th scope="col">True label</th>}
            <th scope="col">Answer</th>
            {other && <th scope="col">By {other.name}</th>}
            {hasFolds && <th scope="col">Fold</th>}
          </tr>
        </thead>
        <tbody>
          {page.items.map((it) => {
            const theirs = other?.calls.get(it.slide);
            return (
              <tr key={it.slide}>
                <th scope="row">
                  {canOpen(it) ? (
                    <a class="run-slide" href={slideLink(it)} onClick={() => onOpen(slides)}>
                      <Picture src={`slides/${it.slide_id}/thumbnail.jpg?size=128`} /> {it.slide}
                    </a>
                  ) : (
                    it.slide
                  )}
                </th>
                {hasLabels && (
                  <td>
                    {it.label}
                    {typeof it.event === "boolean" && (it.event ? ", event" : ", censored")}
                  </td>
                )}
                <td>
                  {call(it.prediction, it.label)} <span class="caption">{strength(it)}</span>
                </td>
                {other && <td>{theirs !== undefined && call(theirs, it.label)}</td>}
                {hasFolds && <td class="muted">{it.fold}</td>}
              </tr>
            );
          })}
        </tbody>
      </table>
      {slides.length > 0 && <Pager page={page} />}
    </>
  );
}

export function canOpen(slide: StudySlide): slide is StudySlide & { slide_id: string } {
  return !!slide.slide_id && !!slide.job_id;
}

export function slideLink({ slide_id, job_id }: StudySlide): string {
  return `#/slides/${slide_id}?job=${job_id}`;
}

function strength({ prediction, probabilities, risk }: StudySlide): string {
  if (prediction === null) return "";
  const chance = probabilities[prediction];
  return chance !== undefined
    ? percent(chance)
    : typeof risk === "number"
      ? `hazard ${hazardRatio(risk)}`
      : "";
}
