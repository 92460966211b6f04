"""The review queue: the tiles of a cohort's training slides that a study's models are least sure of."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from milscope.annotations.outline import within
from milscope.annotations.reading import read_annotations
from milscope.annotations.review import Candidates, candidates, review_order, tile_doubts
from milscope.catalog.annotations import geojson_at, newest_revision
from milscope.catalog.tables import JobRecord
from milscope.cohorts.splits import TEST
from milscope.errors import ErrorCode, MilscopeError
from milscope.reports.study_folder import INDEX, StudyIndex
from milscope.results.analysis import Analysis
from milscope.results.layers import from_bounds
from milscope.schemas.annotations import ReviewQueue, ReviewTile
from milscope.schemas.api import ANALYSE_SLIDE, Caller, Status
from milscope.schemas.cohorts import StudySlide
from milscope_service.resources.cohorts import find_cohort
from milscope_service.resources.jobs import finished_job
from milscope_service.resources.slides import check_maps_fit_slide
from milscope_service.resources.studies import parsed_study_file
from milscope_service.service import Service


@dataclass(frozen=True)
class _Offer:
    """One slide's candidates for the review queue."""

    candidates: Candidates
    tile: Callable[[int], ReviewTile]  # builds the tile at a position; keeps only the candidates in memory
    classes: list[str]
    negative_class: str | None


def review_queue(
    service: Service, caller: Caller, cohort_id: str, study_id: str | None, count: int
) -> ReviewQueue:
    study = _training_job(service, cohort_id, study_id)
    slides = parsed_study_file(service, caller, study.id, INDEX, StudyIndex).slides
    options = study.payload["options"]
    # Skip negative slides: their label already says that every tile is normal.
    negative = str(options.get("negative_class") or "").casefold()
    training = [it for it in slides if it.fold != TEST and str(it.label).casefold() != negative]
    offers = [offer for slide in training if (offer := _offer(service, slide, study, count))]
    if not offers:
        raise MilscopeError(
            ErrorCode.CONFLICT,
            f"No training slide has a map of classes from {options['name']}. Train for classes with `folds`, "
            "or analyse the cohort with that model.",
        )
    order = review_order([offer.candidates for offer in offers], count)
    return ReviewQueue(
        study_id=study.id,
        classes=offers[0].classes,
        negative_class=offers[0].negative_class,
        items=[offers[slide].tile(position) for slide, position in order],
    )


def _training_job(service: Service, cohort_id: str, study_id: str | None) -> JobRecord:
    query = sa.select(JobRecord).filter_by(cohort_id=cohort_id, kind="train", status=Status.SUCCEEDED)
    if study_id:
        query = query.filter_by(id=study_id)
    with service.catalog.statements() as session:
        find_cohort(session, cohort_id)
        study = session.scalar(query.order_by(JobRecord.created_at.desc()).limit(1))
    if study is None:
        which = (
            "That is not a finished training job of this cohort" if study_id else "It has no trained model"
        )
        raise MilscopeError(ErrorCode.NOT_FOUND, f"{which}. Train one, and review its tiles then.")
    return study


def _scoring_job_id(service: Service, slide: StudySlide, study: JobRecord) -> str | None:
    """The slide's held-out result, or else its newest analysis by the study's model."""
    if slide.job_id or not slide.slide_id:
        return slide.job_id
    query = (
        sa.select(JobRecord.id)
        .filter_by(slide_id=slide.slide_id, kind=ANALYSE_SLIDE, status=Status.SUCCEEDED)
        .where(JobRecord.payload["model"].as_string() == (study.summary or {})["model"])
        .where(JobRecord.started_at >= study.ended_at)  # an earlier model may have had the same name
    )
    with service.catalog.statements() as session:
        return session.scalar(query.order_by(JobRecord.created_at.desc()).limit(1))


def _offer(service: Service, slide: StudySlide, study: JobRecord, count: int) -> _Offer | None:
    if not (job_id := _scoring_job_id(service, slide, study)):
        return None
    try:
        job = finished_job(service, job_id)
        check_maps_fit_slide(service, job)
    except MilscopeError as error:
        if error.code in (ErrorCode.NOT_FOUND, ErrorCode.CONFLICT):  # it was deleted, or its file has changed
            return None
        raise
    analysis = Analysis.load(job.folder)
    scores = {each.class_name: each.values for each in analysis.maps if each.class_name}
    if slide.label is None or slide.label not in scores:
        return None
    with service.catalog.statements() as session:
        revision = newest_revision(session, job.slide_id)
        annotations = read_annotations(geojson_at(session, job.slide_id, revision), "What is stored")
    tiles = from_bounds(analysis.tiles, analysis.result)
    answers = [polygon for it in annotations if it.label and not it.is_detection for polygon in it.polygons]
    is_answered = within(answers, tiles.corners_px + np.array([tiles.width_px, tiles.height_px]) / 2)
    doubts = tile_doubts(tiles, np.column_stack([*scores.values()]), list(scores).index(slide.label))
    found = candidates(doubts, analysis.is_assessed & ~is_answered, int(is_answered.sum()), count)
    corners, probabilities = tiles.corners_px[found.positions], scores[slide.label][found.positions]
    shared = {
        "slide_id": job.slide_id,
        "slide": slide.slide,
        "job_id": job.id,
        "revision": revision,
        "class_name": slide.label,
        "width": tiles.width_px,
        "height": tiles.height_px,
    }

    def tile(position: int) -> ReviewTile:
        rank = found.positions.tolist().index(position)
        x, y = corners[rank].tolist()
        return ReviewTile.model_validate({**shared, "x": x, "y": y, "probability": probabilities[rank]})

    return _Offer(found, tile, analysis.card.classes, analysis.card.negative_class)
