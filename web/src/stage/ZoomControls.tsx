import { Minus, Plus, Ruler, Scan } from "lucide-preact";
import { setParams } from "../address";
import { significant } from "../format";
import { IconButton } from "../ui/IconButton";
import { useKeys } from "../ui/useKeys";
import type { Camera } from "./camera";
import { GREATEST_SCALE } from "./deepZoom";

// By convention, 10× shows one micrometre on a pixel.
const POWER_AT_1_UM = 10;
const OBJECTIVES = [2, 5, 10, 20, 40];

export function ZoomControls({ camera, mpp }: { camera: Camera; mpp: number | undefined }) {
  const scale = camera.scale.value;
  const setMeasuring = (isOn: boolean) => {
    setParams({ ruler: null });
    camera.isMeasuring.value = isOn;
  };
  const toggleRuler = () => setMeasuring(!camera.isMeasuring.value);
  useKeys({ t: toggleRuler, escape: () => setMeasuring(false) });
  if (!scale) return null;
  const scanPower = mpp && POWER_AT_1_UM / mpp;
  return (
    <div class="zoom-controls floating">
      <button
        type="button"
        class="icon"
        aria-label="Ruler"
        title="Drag to measure a length (T)"
        aria-pressed={camera.isMeasuring.value}
        onClick={toggleRuler}
      >
        <Ruler />
      </button>
      <IconButton icon={Scan} label="Show the whole slide" onClick={() => camera.showAll()} />
      <IconButton icon={Minus} label="Zoom out" onClick={() => camera.zoomBy(1 / 2)} />
      {scanPower && (
        <select
          aria-label="Magnification"
          value=""
          onChange={(event) => camera.zoomTo(Number(event.currentTarget.value) / scanPower)}
        >
          <option value="" hidden>
            {camera.blurredViewers.value > 0 ? "Blurred" : `${significant(scale * scanPower, 2)}×`}
          </option>
          {OBJECTIVES.filter((power) => power <= GREATEST_SCALE * scanPower).map((power) => (
            <option key={power} value={power}>
              {power}×
            </option>
          ))}
        </select>
      )}
      <IconButton icon={Plus} label="Zoom in" onClick={() => camera.zoomBy(2)} />
    </div>
  );
}
