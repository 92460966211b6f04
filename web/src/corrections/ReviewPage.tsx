import { ArrowLeft, CircleCheck, FileQuestionMark } from "lucide-preact";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { param } from "../address";
import type { ReviewQueue, ReviewTile } from "../api/annotations";
import { regionUrl } from "../api/results";
import { useResource } from "../api/useResource";
import { percent } from "../format";
import { grow } from "../geometry";
import { Picture } from "../ui/Picture";
import { Loading, Placeholder } from "../ui/Placeholder";
import { Prose } from "../ui/Prose";
import { TopBar } from "../ui/TopBar";
import { useKeys } from "../ui/useKeys";
import { useTitle } from "../ui/useTitle";
import { EditorBar } from "./EditorBar";
import { Editor } from "./editor";
import { QuestionGallery } from "./QuestionGallery";
import { useQuestions } from "./questions";
import { assume, unsaved, useWatchedSlide } from "./saving";

const BATCH = 20;
const CONTEXT_PICTURE_PX = 900;

/** The tiles of a cohort's training slides that its models are least sure of, a batch at a time. */
export function ReviewPage({ cohortId }: { cohortId: string }) {
  const [batch, setBatch] = useState(0);
  useTitle("Review");
  return (
    <div class="slide-page">
      <TopBar>
        <a class="back" href={`#/cohorts/${cohortId}`}>
          <ArrowLeft /> Cohort
        </a>
        <h1>Review the least sure tiles</h1>
      </TopBar>
      <main>
        <Batch key={batch} cohortId={cohortId} onNext={() => setBatch(batch + 1)} />
      </main>
    </div>
  );
}

function Batch({ cohortId, onNext }: { cohortId: string; onNext: () => void }) {
  const study = param("study");
  const query = new URLSearchParams({ limit: String(BATCH), ...(study && { study }) });
  const { data, error } = useResource<ReviewQueue>(`cohorts/${cohortId}/review?${query}`);
  if (data?.items.length) return <Tiles queue={data} onNext={onNext} />;
  if (!data && !error) return <Loading what="the tiles" />;
  return (
    <Placeholder icon={error ? FileQuestionMark : CircleCheck} title="No tile to review">
      <p>
        {error ? <Prose text={error.message} /> : "Every tile has an answer. Train again to learn from them."}
      </p>
    </Placeholder>
  );
}

function Tiles({ queue, onNext }: { queue: ReviewQueue; onNext: () => void }) {
  const editor = useMemo(() => new Editor(), []);
  const items = useMemo(
    () =>
      queue.items.map((tile) => ({
        tile,
        slideId: tile.slide_id,
        box: tile,
        className: tile.class_name,
        caption: percent(tile.probability),
      })),
    [queue],
  );
  const questions = useQuestions(editor, items);
  const { current } = questions;
  useLayoutEffect(() => {
    for (const { slide_id, revision } of queue.items) assume(slide_id, revision);
    questions.choose(items[0]);
  }, []);
  const problem = useWatchedSlide(current?.slideId);
  // The queue leaves out only the answers that have reached the service.
  const [wantsMore, setWantsMore] = useState(false);
  const isSaved = unsaved.value.length === 0;
  useLayoutEffect(() => void (wantsMore && isSaved && onNext()), [wantsMore, isSaved]);
  const next = () => setWantsMore(true);
  useKeys({ m: next });

  return (
    <>
      <div class="workspace review">
        {current ? (
          <InContext tile={current.tile} />
        ) : (
          <Placeholder icon={CircleCheck} title="That was the last of these tiles">
            <p>Review more, or train again: the next model learns from your answers.</p>
          </Placeholder>
        )}
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
      <aside class="sidebar" aria-label="Review" tabIndex={0}>
        <EditorBar editor={editor} title="Answers" problem={problem} />
        <section>
          <QuestionGallery
            questions={questions}
            classes={queue.classes}
            negativeClass={queue.negative_class}
          />
          <button type="button" class={current ? "" : "primary"} aria-busy={wantsMore} onClick={next}>
            More tiles <kbd>M</kbd>
          </button>
        </section>
      </aside>
    </>
  );
}

/** The tile, framed, among its eight neighbours. */
function InContext({ tile }: { tile: ReviewTile }) {
  const { slide, slide_id, job_id, x, y, width, height } = tile;
  const around = { x: x - width, y: y - height, width: 3 * width, height: 3 * height };
  const wider = grow(around, width);
  const box = [wider.x, wider.y, wider.width, wider.height].join();
  return (
    <figure class="in-context">
      <div>
        <Picture src={regionUrl(slide_id, around, CONTEXT_PICTURE_PX)} />
      </div>
      <figcaption>
        <h2>Is the framed tile {tile.class_name}?</h2>
        <a class="clipped" href={`#/slides/${slide_id}?job=${job_id}&view=correct&box=${box}`}>
          Open {slide} here
        </a>
      </figcaption>
    </figure>
  );
}
