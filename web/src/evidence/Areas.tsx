import { area, percent } from "../format";
import type { Analysis } from "../slide/analysis";

export function Areas({ analysis: { result } }: { analysis: Analysis }) {
  if (!result.areas) return null;
  return (
    <section>
      <table class="areas">
        <thead>
          <tr>
            <th scope="col">
              <h2>Tiles labelled</h2>
            </th>
            <th scope="col">Area</th>
            <th scope="col">Largest focus</th>
          </tr>
        </thead>
        <tbody>
          {Object.entries(result.areas).map(([name, { area_mm2, largest_focus_mm2 }]) => (
            <tr key={name}>
              <th scope="row">{name}</th>
              <td>{area(area_mm2)}</td>
              <td>{name === result.negative_class || area_mm2 === 0 ? "–" : area(largest_focus_mm2)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

export function NotAssessed({ analysis: { result, layers } }: { analysis: Analysis }) {
  const parts = Object.entries(result.assessment?.not_assessed ?? {});
  if (parts.length === 0) return null;
  return (
    <section>
      <table class="areas">
        <thead>
          <tr>
            <th scope="col">
              <h2>Not assessed</h2>
            </th>
            <th scope="col">Area</th>
            <th scope="col">Of the tissue</th>
          </tr>
        </thead>
        <tbody>
          {parts.map(([cause, { area_mm2, share }]) => (
            <tr key={cause}>
              <th scope="row">{layers[0].not_assessed[cause]?.label}</th>
              <td>{area_mm2 ? area(area_mm2) : "–"}</td>
              <td>{percent(share)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}
