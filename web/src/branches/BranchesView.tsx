import { CallLine } from "../evidence/CallLine";
import { useTilePointer } from "../evidence/useTilePointer";
import { DisplayBar } from "../layers/DisplayBar";
import type { Analysis } from "../slide/analysis";
import { useCamera } from "../stage/camera";
import { ScaleBar } from "../stage/ScaleBar";
import { ZoomControls } from "../stage/ZoomControls";
import { BranchPane } from "./BranchPane";
import "./branches.css";

const NOTE =
  "Each figure is one part of the model alone, and is not the call. Attention shows where it looked; it is not evidence of disease.";

/** Every branch's attention side by side, beside their mean. */
export function BranchesView({ analysis }: { analysis: Analysis }) {
  const { result, layers } = analysis;
  const camera = useCamera();
  const pointer = useTilePointer(analysis, camera);
  const attention = layers.filter(({ kind }) => kind === "attention");
  const mean = attention.find(({ branch }) => branch === null);
  const branches = attention.filter(({ branch }) => branch !== null);
  const panes = mean && branches.length > 1 ? [mean, ...branches] : branches;
  const mpp = result.slide.pixel_size?.x_um;

  return (
    <div class="workspace">
      <div class="view-bar">
        <CallLine result={result} />
        <ScaleBar camera={camera} mpp={mpp} />
        <ZoomControls camera={camera} mpp={mpp} />
      </div>
      <div class="branches" style={{ "--columns": panes.length === 4 ? 2 : Math.min(panes.length, 3) }}>
        {panes.map((layer) => (
          <BranchPane key={layer.name} analysis={analysis} layer={layer} camera={camera} pointer={pointer} />
        ))}
      </div>
      {mean && <DisplayBar layer={{ ...mean, title: "Attention" }} note={NOTE} />}
    </div>
  );
}
