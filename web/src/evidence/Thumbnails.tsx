import { regionUrl } from "../api/results";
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
        const src = regionUrl(slideId, finding.box, PICTURE_PX);
        return (
          <li key={src}>
            <button
              type="button"
              aria-label={`Number ${rank + 1}: ${finding.caption}`}
              aria-current={finding === chosen}
              onClick={() => onChoose(finding)}
            >
              <Picture src={src} />
              {finding.caption}
            </button>
          </li>
        );
      })}
    </ol>
  );
}
