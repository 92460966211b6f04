import { reasonOf } from "../api/results";
import { Scope } from "../evidence/Scope";
import { useTilePointer } from "../evidence/useTilePointer";
import { callCaption } from "../evidence/Verdict";
import { CallBadge } from "../jobs/CallBadge";
import { WarningTags } from "../jobs/WarningTags";
import { DisplayBar } from "../layers/DisplayBar";
import { ATTENTION_NOTE } from "../layers/values";
import type { Analysis } from "../slide/analysis";
import { useCamera } from "../stage/camera";
import { ScaleBar } from "../stage/ScaleBar";
import { ZoomControls } from "../stage/ZoomControls";
import { BranchPane } from "./BranchPane";
import "./branches.css";

/** Every branch's attention side by side, beside their mean. */
export function BranchesView({ analysis }: { analysis: Analysis }) {
  const { result, layers, tiles } = analysis;
  const camera = useCamera();
  const pointer = useTilePointer(tiles, camera);
  const attention = layers.filter(({ kind }) => kind === "attention");
  const mean = attention.find(({ branch }) => branch === null);
  const branches = attention.filter(({ branch }) => branch !== null);
  const panes = mean && branches.length > 1 ? [mean, ...branches] : branches;
  const mpp = result.slide.pixel_size?.x_um;

  return (
    <div class="workspace">
      <div class="branch-summary">
        <span class="caption">{callCaption(result)}</span>
        <CallBadge
          prediction={result.prediction}
          negativeClass={result.negative_class}
          value={result.value}
          risk={result.risk}
        />
        {result.no_call && <p>{reasonOf(result.no_call)}</p>}
        <WarningTags warnings={result.warnings.filter(({ code }) => code !== result.no_call?.code)} />
        <Scope result={result} />
        <ScaleBar camera={camera} mpp={mpp} />
        <ZoomControls camera={camera} mpp={mpp} />
      </div>
      <div class="branches" style={{ "--columns": panes.length === 4 ? 2 : Math.min(panes.length, 3) }}>
        {panes.map((layer) => (
          <BranchPane key={layer.name} analysis={analysis} layer={layer} camera={camera} pointer={pointer} />
        ))}
      </div>
      {mean && <DisplayBar layer={{ ...mean, title: "Attention" }} note={ATTENTION_NOTE} />}
    </div>
  );
}
