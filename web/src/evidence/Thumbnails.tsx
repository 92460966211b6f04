import { Picture } from "../ui/Picture";
import type { Finding } from "./findings";

const PICTURE_PX = 160;

interface Props {
  slideId: string;
  label: string;
  findings: Finding[];
  chosen?: Finding;
  onChoose: (finding: Finding) => void;
}

export function Thumbnails({ slideId, label, findings, chosen, onChoose }: Props) {
  return (
    <ol class="thumbnails" aria-label={label}>
      {findings.map((finding, rank) => {
        const { x, y, width, height } = finding.box;
        const query = `x=${x}&y=${y}&width=${width}&height=${height}&size=${PICTURE_PX}`;
        return (
          <li key={query}>
            <button
              type="button"
              aria-label={`Number ${rank + 1}: ${finding.caption}`}
              aria-current={finding === chosen}
              onClick={() => onChoose(finding)}
            >
              <Picture src={`slides/${slideId}/region.jpg?${query}`} />
              {finding.caption}
            </button>
          </li>
        );
      })}
    </ol>
  );
}
