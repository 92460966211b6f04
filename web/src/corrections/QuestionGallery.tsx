import { IGNORE } from "../api/annotations";
import { regionUrl } from "../api/results";
import { mayWrite } from "../session/session";
import { Picture } from "../ui/Picture";
import { useKeys } from "../ui/useKeys";
import { labelText, type Question, type Questions } from "./questions";

const PICTURE_PX = 160;

interface Props<Item extends Question> {
  questions: Questions<Item>;
  classes: string[];
  negativeClass: string | null;
}

/** Tiles to accept or reject, with the buttons and the keys that do so. */
export function QuestionGallery<Item extends Question>({ questions, classes, negativeClass }: Props<Item>) {
  const { items, current, choose, answerOf, answer } = questions;
  const proposed = (current ?? items[0])?.className ?? "";
  const others = classes.filter((name) => name !== proposed && name !== negativeClass);
  const answers = [
    { key: "a", label: proposed, text: `Accept: ${proposed}` },
    ...(negativeClass === null ? [] : [{ key: "r", label: negativeClass, text: `Reject: ${negativeClass}` }]),
    ...others.map((label, index) => ({ key: index < 9 ? String(index + 1) : "", label, text: label })),
    { key: "u", label: IGNORE, text: labelText(IGNORE) },
  ].filter(() => mayWrite.value);

  const place = current ? items.indexOf(current) : -1;
  useKeys({
    n: () => choose(items[(place + 1) % items.length]),
    p: () => choose(items.at(Math.max(place, 0) - 1)),
    ...Object.fromEntries(answers.map(({ key, label }) => [key, () => answer(label)])),
  });

  return (
    <>
      <div class="answers">
        {answers.map(({ key, label, text }) => (
          <button
            key={text}
            type="button"
            disabled={!current}
            onClick={() => answer(label)}
            onKeyDown={(event) => event.repeat && event.preventDefault()}
          >
            <span class="clipped">{text}</span> {key && <kbd>{key.toUpperCase()}</kbd>}
          </button>
        ))}
      </div>
      <p class="gallery-note muted">
        <span role="status">
          {items.filter(answerOf).length} of {items.length} answered
          {current && <span class="unseen">. Showing number {place + 1}.</span>}
        </span>
        <span>
          <kbd>N</kbd> <kbd>P</kbd> to step
        </span>
      </p>
      <ol class="thumbnails" aria-label="Tiles to review">
        {items.map((item, rank) => {
          const src = regionUrl(item.slideId, item.box, PICTURE_PX);
          const given = answerOf(item);
          const caption = given ? labelText(given.label) : item.caption;
          const kind =
            given &&
            (given.label === negativeClass ? "rejected" : given.label === IGNORE ? "unsure" : "accepted");
          return (
            <li key={src}>
              <button
                type="button"
                aria-label={`Number ${rank + 1}: ${caption}`}
                aria-current={item === current}
                title={given?.author && `Answered by ${given.author}`}
                onClick={() => choose(item)}
              >
                <Picture src={src} />
                <span class="clipped answer" data-answer={kind}>
                  {caption}
                </span>
              </button>
            </li>
          );
        })}
      </ol>
    </>
  );
}
