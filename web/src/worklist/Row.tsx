import { CircleStop, RotateCw, Trash2 } from "lucide-preact";
import { isActive, needsPixelSize, type SlideRow, type Summary, shownJob } from "../api/catalog";
import { singleFigure } from "../evidence/Figures";
import { count, dateTime, fileSize, hazardRatio, percent } from "../format";
import { cancel, retry } from "../jobs/actions";
import { CallBadge, isFinding } from "../jobs/CallBadge";
import { JobState } from "../jobs/JobState";
import { NewerJob } from "../jobs/NewerJob";
import { TypedPixelSize } from "../jobs/PixelSizeForm";
import { WarningTags } from "../jobs/WarningTags";
import { mayWrite } from "../session/session";
import { ActionButton } from "../ui/actions";
import { IconButton } from "../ui/IconButton";
import { Meter } from "../ui/Meter";
import { Picture } from "../ui/Picture";

interface Props {
  slide: SlideRow;
  negativeClass: string | null | undefined;
  onDelete: () => void;
}

export function Row({ slide, negativeClass, onDelete }: Props) {
  const { id, name, job } = slide;
  const { summary, model } = shownJob(slide);
  // A job that failed offers its own form, in JobState.
  const pixelSize = mayWrite.value && job.mpp !== null && !job.error && (
    <TypedPixelSize key={job.id} job={job} />
  );
  return (
    <tr>
      <th scope="row">
        <a class="slide-link" href={`#/slides/${id}`} title={name}>
          <Picture src={`slides/${id}/thumbnail.jpg?size=128`} />
          <span class="clipped">{name}</span>
          <span class="muted">
            {fileSize(slide.size_bytes)}
            {summary && ` · ${count(summary.tile_count, "tile")}`}
          </span>
        </a>
      </th>
      {summary ? (
        <>
          <td>
            <Verdict summary={summary} negativeClass={negativeClass} />
            {!job.summary && <NewerJob job={job} />}
            {pixelSize}
          </td>
          <td>{summary.prediction !== null && <Figure summary={summary} negativeClass={negativeClass} />}</td>
        </>
      ) : (
        <td colSpan={2}>
          <JobState job={job} />
          {pixelSize}
        </td>
      )}
      <td class="muted clipped" title={model}>
        {model}
      </td>
      <td class="muted added">{dateTime(slide.created_at)}</td>
      {mayWrite.value && (
        <td>
          <span class="row-actions">
            {isActive(job) && (
              <ActionButton
                key={`cancel ${job.id}`}
                once
                icon={CircleStop}
                label={`Cancel ${name}`}
                action={() => cancel(job)}
              />
            )}
            {!isActive(job) && !job.summary && !needsPixelSize(job) && (
              <ActionButton
                key={`retry ${job.id}`}
                once
                icon={RotateCw}
                label={`Retry ${name}`}
                action={() => retry(job)}
              />
            )}
            <IconButton icon={Trash2} label={`Delete ${name}`} onClick={onDelete} />
          </span>
        </td>
      )}
    </tr>
  );
}

type SummaryProps = { summary: Summary } & Pick<Props, "negativeClass">;

function Verdict({ summary, negativeClass }: SummaryProps) {
  const { prediction, value, risk, held_out, warnings } = summary;
  return (
    <div class="verdict">
      <CallBadge prediction={prediction} negativeClass={negativeClass} value={value} risk={risk} />
      {held_out && <span class="muted">Held out · true: {held_out.label}</span>}
      <WarningTags warnings={warnings} />
    </div>
  );
}

function Figure({ summary, negativeClass }: SummaryProps) {
  const { prediction, probability, risk } = summary;
  return (
    <div class="row-probability">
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
  );
}
