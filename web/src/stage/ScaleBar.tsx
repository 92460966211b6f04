import { length } from "../format";
import type { Camera } from "./camera";

const LONGEST_BAR_PX = 130;

export function ScaleBar({ camera, mpp }: { camera: Camera; mpp: number | undefined }) {
  if (!camera.scale.value || !mpp) return null;
  const { text, widthPx } = scaleBar(mpp / camera.scale.value);
  return (
    <div class="scale-bar floating">
      {text}
      <span style={{ width: `${widthPx}px` }} />
    </div>
  );
}

/** The longest bar of a round length that fits. */
export function scaleBar(umPerPx: number): { text: string; widthPx: number } {
  const longestUm = LONGEST_BAR_PX * umPerPx;
  const decade = 10 ** Math.floor(Math.log10(longestUm));
  const barUm = decade * ([5, 2].find((step) => step * decade <= longestUm) ?? 1);
  return { text: length(barUm), widthPx: barUm / umPerPx };
}
