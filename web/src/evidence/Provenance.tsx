import type { Job } from "../api/catalog";
import { likeliest, type ModelCard, type Result } from "../api/results";
import { count, dateTime, percent, significant } from "../format";
import { Facts } from "../ui/Facts";
import { singleFigure } from "./Figures";

type Row = [name: string, value: string];

export function Provenance({ job, card }: { job: Job; card?: ModelCard }) {
  const details = job.result ? [...headRows(job.result, card), ...resultRows(job.result)] : [];
  return <Facts rows={[["Model", job.model], ...details, ["Requested", dateTime(job.created_at)]]} />;
}

/** What each head says alone, if there are several. */
function headRows(result: Result, card?: ModelCard): Row[] {
  const { heads, probabilities } = result;
  const hasClasses = Object.keys(probabilities).length > 0;
  const rows = Object.entries(heads).map(([head, figures]): Row => {
    const [name, chance] = likeliest(figures);
    const said = hasClasses ? `${name} ${percent(chance)}` : singleFigure(figures);
    return [`${card?.heads[head]?.title ?? head} alone`, said ?? ""];
  });
  return rows.length > 1 ? rows : [];
}

function resultRows({ tile_count, slide, seconds, provenance }: Result): Row[] {
  const source = provenance.mpp_source === "file" ? "from the file" : "entered by hand";
  return [
    ["Tiles", count(tile_count)],
    ["Slide", `${count(slide.bounds.width)} × ${count(slide.bounds.height)} px`],
    ["Pixel size", provenance.mpp ? `${significant(provenance.mpp, 4)} µm, ${source}` : "Not known"],
    ["Computed", `${provenance.precision}, ${significant(seconds.total ?? 0, 2)} s on ${provenance.device}`],
  ];
}
