"""Analysing a cohort: each slide gets an ordinary analysis, and their results make one table."""

from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa

from milscope.catalog.leases import Success
from milscope.catalog.parts import Part, Waiting
from milscope.catalog.study_inputs import MatchedFile, StudyInputs
from milscope.catalog.tables import JobRecord, SlideRecord
from milscope.cohorts.feature_sources import FeatureSource
from milscope.errors import ErrorCode, MilscopeError
from milscope.reports.study_folder import PREDICTIONS, StudyIndex
from milscope.results.summary_csv import SummaryRow, write_summary
from milscope.schemas.api import ANALYSE_SLIDE, Status
from milscope.schemas.base import Notice
from milscope.schemas.cohorts import StudySlide, StudySummary
from milscope.schemas.result import Result
from milscope.schemas.studies import AnalyseJob
from milscope_pipelines.analyse.requests import ModelFiles
from milscope_worker.attempt import Handler

_CANCELLED = Notice(code=ErrorCode.CONFLICT, message="Its analysis was cancelled.")


class AnalyseCohort(Handler):
    def run(self, job: JobRecord, out: Path) -> Success | Waiting:
        inputs = StudyInputs.model_validate_json(str(job.attachment))
        options = AnalyseJob.model_validate(job.payload["options"])
        if not job.rounds:
            # Every slide gets this copy, even if the model is replaced or removed meanwhile.
            ModelFiles.read(self.attempt.settings, str(options.model)).save(out)
            parts = self._analyses(inputs, options)
            return Waiting("analysing", len(parts), parts)

        model = ModelFiles.load(self.attempt.round_folders(job.id)[0])
        card, analyses = model.card, {part.slide_id: part for part in self.attempt.parts(ANALYSE_SLIDE)}
        rows, slides = [], []
        for done, (name, file) in enumerate(inputs.files.items()):
            self.attempt.report("writing the table", done, len(inputs.files))
            if file.slide_id is None:
                rows.append(self._analyse_feature_file(name, file, options, model))
            elif file.slide_id in analyses:  # or else the slide has been deleted
                rows.append(self._row(name, analyses[file.slide_id]))
        for row in rows:
            result = row.result
            fields = (
                result.model_dump(include={"prediction", "probabilities", "value", "risk"}) if result else {}
            )
            fields = dict.fromkeys(("patient", "label", "fold", "prediction")) | fields
            ids = {"slide_id": inputs.files[row.slide].slide_id, "job_id": row.job_id}
            slides.append(StudySlide(slide=row.slide, is_scored=result is not None, **ids, **fields))
        write_summary(rows, out / PREDICTIONS)
        StudyIndex(slides=slides).save(out)
        results = [row.result for row in rows if row.result]
        summary = StudySummary(
            model=card.name,
            slides=len(results),
            no_calls=sum(result.prediction is None for result in results),
            left_out=len(rows) - len(results),
            task=card.task,
            target=card.target,
            has_report=False,
        )
        return Success(summary, len(rows))

    def _analyses(self, inputs: StudyInputs, options: AnalyseJob) -> list[Part]:
        """As when a slide is analysed again, its outline and its choice of tissue detection hold."""
        mpps = {file.slide_id: file.mpp for file in inputs.files.values() if file.slide_id}
        newest = (
            sa.select(SlideRecord.id, JobRecord.payload, JobRecord.attachment)
            .join(JobRecord, JobRecord.id == SlideRecord.newest_job_id)
            .where(SlideRecord.id.in_(mpps))
        )
        given = options.model_dump(include={"model", "precision"})
        with self.attempt.asking_catalog() as session:
            return [
                Part(
                    ANALYSE_SLIDE, payload | given | {"mpp": mpps[slide_id] or options.mpp}, slide_id, outline
                )
                for slide_id, payload, outline in session.execute(newest)
            ]

    def _row(self, name: str, analysis: JobRecord) -> SummaryRow:
        if analysis.status != Status.SUCCEEDED:
            error = Notice.model_validate(analysis.error) if analysis.error else _CANCELLED
            return SummaryRow(name, error=error, job_id=analysis.id)
        folder = self.attempt.catalog.folder.result(str(analysis.slide_id), analysis.id, analysis.attempts)
        try:
            return SummaryRow(
                name, Result.model_validate_json((folder / "result.json").read_bytes()), job_id=analysis.id
            )
        except FileNotFoundError:
            return SummaryRow(
                name, error=Notice(code=ErrorCode.NOT_FOUND, message="Its result has been erased.")
            )

    def _analyse_feature_file(
        self, name: str, file: MatchedFile, options: AnalyseJob, model: ModelFiles
    ) -> SummaryRow:
        declared = replace(options.declared, mpp=file.mpp or options.mpp)
        try:
            steps, source = self.attempt.steps(self.attempt.lease.job_id), file.source(self.attempt.settings)
            assert isinstance(source, FeatureSource)
            return SummaryRow(name, steps.analyse_feature_file(model, source, declared))
        except MilscopeError as error:
            return SummaryRow(name, error=error.notice)
