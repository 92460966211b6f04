import { useMemo, useState } from "preact/hooks";
import { findLeastSureTiles, findTiles } from "../evidence/findings";
import type { TilePointer } from "../evidence/useTilePointer";
import { type Analysis, classesOf, currentLayer } from "../slide/analysis";
import { Choice } from "../ui/Choice";
import type { Editor } from "./editor";
import { QuestionGallery } from "./QuestionGallery";
import { useQuestions } from "./questions";

const ORDERS = [
  { value: "strongest", text: "Strongest" },
  { value: "least sure", text: "Least sure" },
];

interface Props {
  editor: Editor;
  analysis: Analysis;
  pointer: TilePointer;
}

/** One slide's tiles to accept or reject, for the class on show or else the likeliest lesion. */
export function SlideQuestions({ editor, analysis, pointer }: Props) {
  const { slideId, result, layers, tiles } = analysis;
  const [order, setOrder] = useState("strongest");
  const layer = [currentLayer(analysis), ...layers].find(
    ({ class_name }) => class_name !== null && class_name !== result.negative_class,
  );
  const items = useMemo(() => {
    const className = layer?.class_name;
    if (!tiles || !layer || !className) return [];
    const find = order === "strongest" ? findTiles : findLeastSureTiles;
    return find(tiles, layer).map((finding) => ({ ...finding, slideId, className }));
  }, [tiles, layer, order]);
  const questions = useQuestions(editor, items, pointer.choose);

  if (items.length === 0) return null;
  return (
    <section>
      <div class="section-title">
        <h2>Tiles</h2>
        <Choice label="Tiles to review" options={ORDERS} value={order} onChange={setOrder} />
      </div>
      <QuestionGallery
        questions={questions}
        classes={classesOf(analysis)}
        negativeClass={result.negative_class}
      />
    </section>
  );
}
