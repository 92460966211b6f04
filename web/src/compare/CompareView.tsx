import { Columns2 } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { param, setParams } from "../address";
import type { Job, JobRow } from "../api/catalog";
import { modelText } from "../api/results";
import { useResource } from "../api/useResource";
import { CallLine } from "../evidence/CallLine";
import { useTilePointer } from "../evidence/useTilePointer";
import type { Point } from "../geometry";
import { DisplayControls } from "../layers/DisplayBar";
import { useScene } from "../layers/display";
import { FlawLegend, Legend } from "../layers/Legend";
import { ValueReadout } from "../layers/TileReadout";
import { type Analysis, currentLayer, describeJob, useAnalysis, useSlideJobs } from "../slide/analysis";
import { type Camera, useCamera } from "../stage/camera";
import { ScaleBar } from "../stage/ScaleBar";
import { Stage } from "../stage/Stage";
import { ZoomControls } from "../stage/ZoomControls";
import { Loading, Placeholder } from "../ui/Placeholder";
import "./compare.css";

/** Two analyses of one slide, in step. The address names the second in `with`, and its layer in `with_layer`. */
export function CompareView({ job, analysis }: { job: Job; analysis: Analysis }) {
  const listed = useSlideJobs(job.slide_id)?.filter(({ status }) => status === "succeeded");
  const otherId = param("with") ?? listed?.find(({ id }) => id !== job.id)?.id;
  // A link names the second analysis, so that it shows the same one after the slide is analysed again.
  useEffect(() => void (otherId && setParams({ with: otherId })), [otherId]);
  const fetched = useResource<Job>(otherId ? `jobs/${encodeURIComponent(otherId)}` : null);
  // A mangled link must never lay another slide's result over this one.
  const otherJob = fetched.data?.slide_id === job.slide_id && fetched.data.result ? fetched.data : undefined;
  const other = useAnalysis(otherJob);
  const problem =
    fetched.data && !otherJob
      ? "This link’s second analysis has no result on this slide."
      : (fetched.error ?? other.error)?.message;
  // A held-out result is not among the slide's own analyses.
  const jobs = [
    ...new Map([...(listed ?? []), job, otherJob ?? job].map((each) => [each.id, each])).values(),
  ];

  const camera = useCamera();
  const [hovered, setHovered] = useState<Point | null>(null);
  const shared = { camera, hovered, onHover: setHovered };
  const layer = currentLayer(analysis);
  const mpp = analysis.result.slide.pixel_size?.x_um;

  return (
    <div class="workspace">
      <div class="side-by-side two-analyses">
        <section aria-label="First analysis">
          <JobChoice jobs={jobs} value={job.id} onChange={(id) => setParams({ job: id })} />
          <Side analysis={analysis} layerName={layer.name} layerKey="layer" {...shared} />
        </section>
        <section aria-label="Second analysis">
          {otherId && <JobChoice jobs={jobs} value={otherId} onChange={(id) => setParams({ with: id })} />}
          {other.data ? (
            <Side
              key={otherId}
              analysis={other.data}
              layerName={param("with_layer") ?? layer.name}
              layerKey="with_layer"
              {...shared}
            />
          ) : problem ? (
            <Missing title="This analysis cannot be shown">{problem}</Missing>
          ) : listed && !otherId ? (
            <Missing title="This slide has one analysis">
              To compare two models, go to Slide and press Analyse again.
            </Missing>
          ) : (
            <Loading what="the second analysis" />
          )}
        </section>
      </div>
      <div class="view-bar">
        <DisplayControls canSmooth />
        <ZoomControls camera={camera} mpp={mpp} />
      </div>
    </div>
  );
}

function JobChoice({
  jobs,
  value,
  onChange,
}: {
  jobs: JobRow[];
  value: string;
  onChange: (id: string) => void;
}) {
  return (
    <select aria-label="Analysis" value={value} onChange={(event) => onChange(event.currentTarget.value)}>
      {jobs.map((job) => (
        <option key={job.id} value={job.id}>
          {describeJob(job)}
        </option>
      ))}
    </select>
  );
}

function Missing({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <Placeholder icon={Columns2} title={title}>
      <p>{children}</p>
    </Placeholder>
  );
}

interface SideProps {
  analysis: Analysis;
  layerName: string;
  /** The address's key for this side's layer. */
  layerKey: string;
  camera: Camera;
  /** The point under the mouse on either side. The two analyses may have different tiles there. */
  hovered: Point | null;
  onHover: (point: Point | null) => void;
}

function Side({ analysis, layerName, layerKey, camera, hovered, onHover }: SideProps) {
  const { slideId, result, layers, tiles } = analysis;
  const layer = currentLayer(analysis, layerName);
  const pointer = useTilePointer(analysis, camera);
  useLayoutEffect(() => pointer.point(hovered), [hovered]);
  const scene = useScene(analysis, layer, pointer.marks);

  return (
    <>
      <select
        aria-label="Layer"
        value={layer.name}
        onChange={(event) => setParams({ [layerKey]: event.currentTarget.value })}
      >
        {layers.map(({ name, title }) => (
          <option key={name} value={name}>
            {title}
          </option>
        ))}
      </select>
      <CallLine result={result} />
      <Stage
        slideId={slideId}
        label={`The slide, by ${modelText(result)}`}
        camera={camera}
        scene={scene}
        result={result}
        onPoint={onHover}
        onTap={pointer.tap}
      >
        <ValueReadout tiles={tiles} index={pointer.tile} layer={layer} />
        <ScaleBar camera={camera} mpp={result.slide.pixel_size?.x_um} />
      </Stage>
      <div class="display-bar">
        <Legend layer={layer} />
        <FlawLegend layer={layer} />
      </div>
    </>
  );
}
