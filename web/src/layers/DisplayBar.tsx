import { Eye } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { setParams } from "../address";
import type { Layer } from "../api/results";
import { Choice } from "../ui/Choice";
import { useKeys } from "../ui/useKeys";
import { isBare, isSmooth, opacity } from "./display";
import { FlawLegend, Legend } from "./Legend";

const STYLES = [
  { value: "blocks", text: "Blocks" },
  { value: "smooth", text: "Smooth" },
];

export function DisplayBar({ layer, note }: { layer: Layer; note: string }) {
  return (
    <section class="display-bar" aria-label="Legend and display">
      <Legend layer={layer} />
      <DisplayControls canSmooth={layer.scale !== "categories"} />
      <FlawLegend layer={layer} />
      <p class="muted">{note}</p>
    </section>
  );
}

export function DisplayControls({ canSmooth }: { canSmooth: boolean }) {
  return (
    <>
      <label class="opacity">
        <span class="caption">Opacity</span>
        <input
          type="range"
          min={0}
          max={1}
          step={0.05}
          value={opacity()}
          aria-valuetext={`${Math.round(opacity() * 100)}%`}
          onInput={(event) => setParams({ opacity: event.currentTarget.value })}
        />
      </label>
      <Choice
        label="Drawing"
        options={STYLES}
        value={isSmooth() && canSmooth ? "smooth" : "blocks"}
        disabled={!canSmooth}
        onChange={(style) => setParams({ style: style === "smooth" ? style : null })}
      />
      <BareTissueButton />
    </>
  );
}

function BareTissueButton() {
  const hold = () => {
    isBare.value = true;
  };
  const release = () => {
    isBare.value = false;
  };
  useKeys({ h: hold });
  useEffect(() => {
    const abort = new AbortController();
    const options = { signal: abort.signal };
    addEventListener("keyup", ({ key }) => /^[h ]$/i.test(key) && release(), options);
    addEventListener("blur", release, options);
    return () => {
      abort.abort();
      release();
    };
  }, []);

  return (
    <button
      type="button"
      title="Hold, or hold the H key, to see the bare tissue"
      aria-pressed={isBare.value}
      onPointerDown={hold}
      onPointerUp={release}
      onPointerLeave={release}
      onKeyDown={({ key }) => key === " " && hold()}
    >
      <Eye /> Tissue <kbd>H</kbd>
    </button>
  );
}
