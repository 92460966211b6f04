import { FileQuestionMark } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { param, setParams } from "../address";
import { isActive, type Job, type SlideRow, shownJob } from "../api/catalog";
import { useResource } from "../api/useResource";
import { BranchesView } from "../branches/BranchesView";
import { CompareView } from "../compare/CompareView";
import { CorrectView } from "../corrections/CorrectView";
import { Sidebar } from "../evidence/Sidebar";
import { MapView } from "../featureMap/MapView";
import { NewerJob } from "../jobs/NewerJob";
import { Callout } from "../ui/Callout";
import { Loading, Placeholder } from "../ui/Placeholder";
import { useTitle } from "../ui/useTitle";
import { useAnalysis } from "./analysis";
import { BareView } from "./BareView";
import { ResultView } from "./ResultView";
import { SlideBar } from "./SlideBar";
import { currentView, type View } from "./views";
import "./slide.css";

const PROGRESS_REFRESH_MS = 700;
const NEWEST_REFRESH_MS = 2000;

const ANALYSIS_VIEWS: Partial<Record<View, typeof ResultView>> = {
  branches: BranchesView,
  map: MapView,
  compare: CompareView,
};

export function SlidePage({ slideId }: { slideId: string }) {
  const slide = useResource<SlideRow>(`slides/${slideId}`, ({ job }) =>
    isActive(job) ? NEWEST_REFRESH_MS : null,
  );
  const jobId = param("job") ?? (slide.data && shownJob(slide.data).id);
  const fetched = useResource<Job>(jobId ? `jobs/${encodeURIComponent(jobId)}` : null, (job) =>
    isActive(job) ? PROGRESS_REFRESH_MS : null,
  );
  // A mangled link must never lay one slide's result over another slide.
  const isMismatch = fetched.data && fetched.data.slide_id !== slideId;
  const job = isMismatch ? undefined : fetched.data;
  const { data: analysis, error: analysisError } = useAnalysis(job);
  const problem = isMismatch
    ? "This link’s result belongs to another slide."
    : (slide.error ?? fetched.error ?? analysisError)?.message;

  useTitle(slide.data?.name ?? "Slide");
  // A link names its job, so that it shows the same result after the slide is analysed again.
  useEffect(() => job && setParams({ job: job.id }), [job?.id]);

  const isReady = slide.data && job && (analysis || !job.result);
  const newest = slide.data?.job;
  const isOutdated =
    job && newest && !job.result?.held_out && new Date(newest.created_at) > new Date(job.created_at);
  const view = currentView(analysis);
  const AnalysisView = ANALYSIS_VIEWS[view] ?? ResultView;
  return (
    <div class="slide-page">
      <SlideBar slideId={slideId} name={slide.data?.name} analysis={analysis} />
      {isReady && problem && <Callout tone="error">{problem}</Callout>}
      {isOutdated && !(view === "compare" && newest.summary) && <NewerJob job={newest} />}
      <main>
        {!isReady ? (
          <Unready problem={problem} />
        ) : view === "correct" ? (
          <CorrectView key={job.id} slideId={slideId} name={slide.data?.name} analysis={analysis} />
        ) : analysis ? (
          <AnalysisView key={job.id} job={job} analysis={analysis} />
        ) : (
          <>
            <BareView slideId={slideId} />
            <Sidebar job={job} />
          </>
        )}
      </main>
    </div>
  );
}

function Unready({ problem }: { problem?: string }) {
  if (!problem) return <Loading what="the slide" />;
  return (
    <Placeholder icon={FileQuestionMark} title="This slide cannot be opened">
      <p>{problem}</p>
      <a href="#/">Go to the list of slides</a>
    </Placeholder>
  );
}
