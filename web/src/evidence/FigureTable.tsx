import type { ComponentChildren } from "preact";

interface Props {
  title: string;
  columns: string[];
  /** Each row's name, and then its figure in each column. */
  rows: ComponentChildren[][];
}

/** A section of the sidebar that holds one small table. With no rows it is left out. */
export function FigureTable({ title, columns, rows }: Props) {
  if (rows.length === 0) return null;
  return (
    <section>
      <table class="areas">
        <thead>
          <tr>
            <th scope="col">
              <h2>{title}</h2>
            </th>
            {columns.map((column) => (
              <th key={column} scope="col">
                {column}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map(([name, ...figures], row) => (
            <tr key={row}>
              <th scope="row">{name}</th>
              {figures.map((figure, column) => (
                <td key={column}>{figure}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}
