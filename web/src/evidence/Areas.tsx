import { area } from "../format";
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
