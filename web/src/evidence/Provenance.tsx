import type { Job } from "../api/catalog";
import { likeliest, type Result } from "../api/results";
import { count, dateTime, percent, significant } from "../format";
import { Facts } from "../ui/Facts";

const HEAD_NAMES: Record<string, string> = { acmil: "ACMIL", targetedmil: "TargetedMIL" };

type Row = [name: string, value: string];

export function Provenance({ job }: { job: Job }) {
  const rows: Row[] = [["Model", job.model], ...(job.result ? resultRows(job.result) : [])];
  return <Facts rows={[...rows, ["Requested", dateTime(job.created_at)]]} />;
}

function resultRows({ heads, tile_count, slide, seconds, provenance }: Result): Row[] {
  const source = provenance.mpp_source === "file" ? "from the file" : "entered by hand";
  const headRows = Object.entries(heads).map(([head, probabilities]): Row => {
    const [name, value] = likeliest(probabilities);
    return [`${HEAD_NAMES[head]} alone`, `${name} ${percent(value)}`];
  });
  return [
    ...(headRows.length > 1 ? headRows : []),
    ["Tiles", count(tile_count)],
    ["Slide", `${count(slide.bounds.width)} × ${count(slide.bounds.height)} px`],
    ["Pixel size", `${significant(provenance.mpp, 4)} µm, ${source}`],
    ["Computed", `${provenance.precision}, ${significant(seconds.total, 2)} s on ${provenance.device}`],
  ];
}
