import { length } from "../format";
import type { Camera } from "./camera";

const LONGEST_BAR_PX = 130;

export function ScaleBar({ camera, mpp }: { camera: Camera; mpp: number | undefined }) {
  if (!camera.scale.value || !mpp) return null;
  const umPerPx = mpp / camera.scale.value;
  const longestUm = LONGEST_BAR_PX * umPerPx;
  const decade = 10 ** Math.floor(Math.log10(longestUm));
  const barUm = decade * ([5, 2].find((step) => step * decade <= longestUm) ?? 1);
  return (
    <div class="scale-bar floating">
      {length(barUm)}
      <span style={{ width: `${barUm / umPerPx}px` }} />
    </div>
  );
}
