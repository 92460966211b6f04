import { CircleStop, RotateCw, Trash2 } from "lucide-preact";
import { isActive, needsPixelSize, type SlideRow, type Summary } from "../api/catalog";
import { singleFigure } from "../evidence/Figures";
import { count, dateTime, fileSize, hazardRatio, percent } from "../format";
import { cancel, retry } from "../jobs/actions";
import { CallBadge, isFinding } from "../jobs/CallBadge";
import { JobState } from "../jobs/JobState";
import { WarningTags } from "../jobs/WarningTags";
import { mayWrite } from "../session/session";
import { IconButton } from "../ui/IconButton";
import { Meter } from "../ui/Meter";
import { Picture } from "../ui/Picture";
import { announceError } from "../ui/Toast";

interface Props {
  slide: SlideRow;
  negativeClass: string | null | undefined;
  onDelete: () => void;
}

export function Row({ slide, negativeClass, onDelete }: Props) {
  const { id, name, job, result_job: earlier } = slide;
  return (
    <tr>
      <th scope="row">
        <a class="slide-link" href={`#/slides/${id}`} title={name}>
          <Picture src={`slides/${id}/thumbnail.jpg?size=128`} />
          <span class="clipped">{name}</span>
          <span class="muted">
            {fileSize(slide.size_bytes)}
            {job.summary && ` · ${count(job.summary.tile_count, "tile")}`}
          </span>
        </a>
      </th>
      {job.summary ? (
        <SummaryCells summary={job.summary} negativeClass={negativeClass} />
      ) : (
        <td colSpan={2}>
          <JobState job={job} />
          {/* The list is filtered and sorted by this result, so it must show. */}
          {earlier?.summary && (
            <div class="verdict">
              <a href={`#/slides/${id}?job=${earlier.id}`}>
                Earlier result: {earlier.summary.prediction ?? "no call"}, by {earlier.model}
              </a>
              <WarningTags warnings={earlier.summary.warnings} />
            </div>
          )}
        </td>
      )}
      <td class="muted clipped">{job.model}</td>
      <td class="muted">{dateTime(slide.created_at)}</td>
      {mayWrite.value && (
        <td>
          <span class="row-actions">
            {isActive(job) && (
              <IconButton
                icon={CircleStop}
                label={`Cancel ${name}`}
                onClick={() => cancel(job).catch(announceError)}
              />
            )}
            {!isActive(job) && !job.summary && !needsPixelSize(job) && (
              <IconButton
                icon={RotateCw}
                label={`Retry ${name}`}
                onClick={() => retry(job).catch(announceError)}
              />
            )}
            <IconButton icon={Trash2} label={`Delete ${name}`} onClick={onDelete} />
          </span>
        </td>
      )}
    </tr>
  );
}

function SummaryCells({ summary, negativeClass }: { summary: Summary } & Pick<Props, "negativeClass">) {
  const { prediction, probability, value, risk, warnings } = summary;
  return (
    <>
      <td>
        <div class="verdict">
          <CallBadge prediction={prediction} negativeClass={negativeClass} value={value} risk={risk} />
          {summary.held_out && <span class="muted">Held out · true: {summary.held_out.label}</span>}
          <WarningTags warnings={warnings} />
        </div>
      </td>
      <td>
        <div class={prediction === null ? "row-probability muted" : "row-probability"}>
          <span class="muted clipped">{summary.probability_of ?? summary.target}</span>
          {typeof probability === "number" ? (
            <>
              <span>{percent(probability)}</span>
              <Meter share={probability} strong={isFinding({ prediction, negativeClass })} />
            </>
          ) : (
            <span>{typeof risk === "number" ? `hazard ${hazardRatio(risk)}` : singleFigure(summary)}</span>
          )}
        </div>
      </td>
    </>
  );
}
