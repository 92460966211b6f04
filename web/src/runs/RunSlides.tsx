import { param } from "../address";
import type { PairedComparison, Study, StudySlide } from "../api/cohorts";
import { useResource } from "../api/useResource";
import { count, dateTime } from "../format";
import { lastList } from "../slide/lastList";
import { Callout } from "../ui/Callout";
import { Choice } from "../ui/Choice";
import { MenuField, type MenuOption } from "../ui/fields";
import { Loading } from "../ui/Placeholder";
import { refine } from "../worklist/query";
import { type Cell, ConfusionMatrix, cellTitle, isIn } from "./ConfusionMatrix";
import { Headline } from "./Headline";
import { PairedScores } from "./PairedScores";
import { modelOf, runLink } from "./runs";
import { type Calls, canOpen, SlideRows, slideLink } from "./SlideRows";

const SETS = [
  { value: "", text: "Test set" },
  { value: "folds", text: "Cross-validation" },
];

/** A finished run's scores and slides: the confusion matrix, the list that it filters, and another run beside them. */
export function RunSlides({ run, others }: { run: Study; others: Study[] }) {
  const { data: all, error } = useResource<StudySlide[]>(`jobs/${run.id}/slides`);
  const other = others.find(({ id }) => id === param("against"));
  const isScored = run.summary?.has_report;
  const paired = useResource<PairedComparison>(
    other && isScored ? `jobs/${run.id}/comparison?against=${other.id}` : null,
  );
  // The other run's calls are shown only once the service has found the two alike.
  const isAlike = other && (paired.data || !isScored);
  const theirs = useResource<StudySlide[]>(isAlike ? `jobs/${other.id}/slides` : null).data;
  if (!all) return error ? <Callout tone="error">{error.message}</Callout> : <Loading what="the slides" />;

  // A test set and the folds are scored by different models, so they never share a matrix.
  const answered = all.filter(hasAnswer);
  const inFolds = answered.filter(({ fold }) => fold !== "test");
  const hasBoth = inFolds.length > 0 && inFolds.length < answered.length;
  const set = param("set") ?? "";
  const slides = !hasBoth ? answered : set ? inFolds : answered.filter(({ fold }) => fold === "test");
  const hasMatrix = ["classes", "grade"].includes(run.summary?.task ?? "") && run.kind !== "analyse";
  const label = param("label");
  const cell = label === null ? undefined : { label, call: param("call") };
  const listed = cell ? slides.filter(isIn(cell)) : slides;
  const theirCalls =
    other && theirs && new Map(theirs.filter(hasAnswer).map((it) => [it.slide, it.prediction]));

  /** Make these the slides that J and K step through. Returns the link of the first. */
  const stepThrough = (chosen: StudySlide[], within?: Cell) => {
    const view = Object.entries({ set, against: other?.id, ...within }).filter(([, value]) => value);
    lastList.value = {
      title: within ? cellTitle(within) : modelOf(run),
      link: `${runLink(run)}?${new URLSearchParams(view as [string, string][])}`,
      slides: chosen.flatMap((it) => (canOpen(it) ? [{ id: it.slide_id, link: slideLink(it) }] : [])),
    };
    return lastList.value.slides[0]?.link;
  };
  const open = (chosen: Cell) => {
    const first = stepThrough(slides.filter(isIn(chosen)), chosen);
    if (first) location.assign(first);
    else refine({ ...chosen }); // feature files have no picture to open
  };

  return (
    <>
      <Headline run={run} set={hasBoth ? (set ? "folds" : "test") : undefined} listed={slides.length} />
      <div class={hasMatrix ? "run-slides with-matrix" : "run-slides"}>
        {hasMatrix && <ConfusionMatrix slides={slides} chosen={cell} onOpen={open} />}
        <section class="card" aria-label="Slides of the run">
          <div class="card-title">
            <h2>
              {cell ? cellTitle(cell) : "Slides"} <span class="muted">{count(listed.length)}</span>
            </h2>
            {cell && (
              <button type="button" onClick={() => refine({ label: null, call: null })}>
                Show all
              </button>
            )}
            {hasBoth && (
              <Choice label="Slides shown" options={SETS} value={set} onChange={(set) => refine({ set })} />
            )}
            {others.length > 0 && (
              <MenuField
                label="Compare with"
                value={other?.id ?? ""}
                options={[["", "No other run"], ...others.map(asOption)]}
                onChange={(against) => refine({ against })}
              />
            )}
          </div>
          {paired.error && <Callout tone="warning">{paired.error.message}</Callout>}
          {paired.data && !(hasBoth && set) && <PairedScores paired={paired.data} />}
          {hasMatrix && other && theirCalls && (
            <p class="comparison">{comparison(slides, theirCalls, modelOf(other))}</p>
          )}
          <SlideRows
            slides={hasMatrix ? listed.toSorted((a, b) => Number(isRight(a)) - Number(isRight(b))) : listed}
            isJudged={hasMatrix}
            other={other && theirCalls && { name: modelOf(other), calls: theirCalls }}
            onOpen={(shown) => stepThrough(shown, cell)}
          />
        </section>
      </div>
    </>
  );
}

/** A slide that a run only learned from has no answer. */
function hasAnswer({ is_scored }: StudySlide): boolean {
  return is_scored;
}

function isRight({ prediction, label }: StudySlide): boolean {
  return prediction === label;
}

function asOption(run: Study): MenuOption {
  return [run.id, `${modelOf(run)} · ${dateTime(run.created_at)}`];
}

function comparison(slides: StudySlide[], theirCalls: Calls, theirName: string): string {
  const shared = slides.filter(({ slide }) => theirCalls.has(slide));
  const differing = shared.filter((it) => isRight(it) !== (theirCalls.get(it.slide) === it.label));
  const ours = differing.filter(isRight).length;
  return (
    `The runs share ${count(shared.length, "slide")}. By this run’s labels, it gets ${count(ours)} right that ` +
    `${theirName} misses, and misses ${count(differing.length - ours)} that ${theirName} gets right.`
  );
}
