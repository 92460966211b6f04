import { setParams } from "../address";
import type { Layer } from "../api/results";
import { Scale } from "../overlay/scale";
import { threshold, thresholdKey } from "./display";
import { describeThreshold, tickLabel } from "./values";

export function Legend({ layer }: { layer: Layer }) {
  return layer.scale === "categories" ? <Swatches layer={layer} /> : <Ramp layer={layer} />;
}

/** Why the striped tiles were not assessed. */
export function FlawLegend({ layer }: { layer: Layer }) {
  const stops = Object.values(layer.not_assessed);
  if (stops.length === 0) return null;
  return (
    <div class="flaw-legend">
      <p class="caption">Not assessed</p>
      <ul class="swatches">
        {stops.map(({ label, color }) => (
          <li key={label}>
            <span class="striped" style={{ backgroundColor: color }} />
            {label}
          </li>
        ))}
      </ul>
    </div>
  );
}

function Swatches({ layer }: { layer: Layer }) {
  const colours = new Scale(layer).colours();
  const stops = layer.kind === "tiles" ? layer.stops.slice(0, 1) : layer.stops;
  return (
    <div class="legend">
      <p class="caption">
        <span>{layer.title}</span>
      </p>
      <ul class="swatches">
        {stops.map(({ label }, index) => (
          <li key={label}>
            <span style={{ background: colours[index]?.colour }} />
            {label}
          </li>
        ))}
      </ul>
    </div>
  );
}

/**
 * The colour scale, which is also the slider for the threshold. The colours that it hides are hidden on the
 * map too. A signed scale is hidden from its middle outwards.
 */
function Ramp({ layer }: { layer: Layer }) {
  const scale = new Scale(layer);
  const least = threshold(layer);
  const zero = scale.position(0);
  const position = least > 0 ? scale.position(least) : zero;
  const [cutFrom, cutTo] = [Math.max(0, 2 * zero - position) * 100, position * 100];
  const gradient = scale.colours().map((stop) => `${stop.colour} ${stop.position * 100}%`);
  const state = describeThreshold(layer, least);

  const move = (to: number) => {
    setParams({
      [thresholdKey(layer)]: to === zero ? null : Math.abs(Number(scale.value(to).toPrecision(3))),
    });
  };

  return (
    <div class="legend">
      <p class="caption">
        <span class="clipped">{layer.title}</span>
        <span>{state}</span>
      </p>
      <div class="ramp">
        <span
          style={{
            background: `linear-gradient(to right, ${gradient.join()})`,
            maskImage: `linear-gradient(to right, black ${cutFrom}%, transparent 0 ${cutTo}%, black 0)`,
          }}
        />
        <input
          type="range"
          aria-label="Threshold"
          aria-valuetext={state}
          title="Drag to hide the tiles below a threshold"
          min={0}
          max={1}
          step={0.01}
          value={position}
          onInput={(event) => move(event.currentTarget.valueAsNumber)}
        />
      </div>
      <div class="ticks">
        {layer.stops.map((stop) => (
          <span key={stop.label} style={{ left: `${scale.position(stop.value) * 100}%` }}>
            {tickLabel(layer, stop)}
          </span>
        ))}
      </div>
    </div>
  );
}
