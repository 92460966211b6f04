"""A result's tiles by their stored features: similar tiles, and a map of them all."""

import re
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from milscope.errors import ErrorCode, MilscopeError
from milscope.stored_features.answers import FeatureMap, Likeness, SimilarTiles
from milscope.stored_features.likeness import Choice, FocusAt, LesionAt
from milscope_service.dependencies import FinishedJobDep, ServiceDep
from milscope_service.rendering import feature_views
from milscope_service.rendering.views import ViewsDep
from milscope_service.resources.similar_slides import results_of_other_slides, without_outdated_matches

router = APIRouter(prefix="/jobs/{job_id}", tags=["features"])

_NUMBER = r"-?[0-9]{1,10}(\.[0-9]{1,20})?"
_SEARCHES = "searches"  # their own queue of decoders, so that no slide's pictures wait for one
Limit = Annotated[int, Query(ge=1, le=100, description="The most tiles to list.")]


def _any_choice(
    tile: Annotated[int | None, Query(ge=0, description="A row of tiles.csv, from 0.")] = None,
    focus: Annotated[
        int | None, Query(ge=0, description="A row of tiles.csv: all the touching tiles of its label.")
    ] = None,
    lesion: Annotated[int | None, Query(ge=0, description="One of the result's lesions, from 0.")] = None,
    region: Annotated[
        str | None,
        Query(
            max_length=8000,
            description="A polygon, as x,y,x,y,… in level-0 pixels from the origin of the slide's bounds.",
            examples=["0,0,900,0,900,600"],
        ),
    ] = None,
) -> Choice | None:
    if [tile, focus, lesion, region].count(None) < 3:
        raise MilscopeError(ErrorCode.INVALID_INPUT, feature_views.CHOOSE_ONE)
    if lesion is not None:
        return LesionAt(lesion)
    if region is None:
        return tile if focus is None else FocusAt(focus)
    if not re.fullmatch(f"{_NUMBER},{_NUMBER}(,{_NUMBER},{_NUMBER}){{2,}}", region):
        raise MilscopeError(
            ErrorCode.INVALID_INPUT, "`region` must be three or more corners, as x,y,x,y,x,y."
        )
    numbers = [float(number) for number in region.split(",")]
    return tuple(zip(numbers[::2], numbers[1::2], strict=True))


AnyChoiceDep = Annotated[Choice | None, Depends(_any_choice)]


def _choice(choice: AnyChoiceDep) -> Choice:
    if choice is None:
        raise MilscopeError(ErrorCode.INVALID_INPUT, feature_views.CHOOSE_ONE)
    return choice


ChoiceDep = Annotated[Choice, Depends(_choice)]


@router.get("/likeness")
async def job_likeness(
    views: ViewsDep, service: ServiceDep, job: FinishedJobDep, choice: ChoiceDep, limit: Limit = 12
) -> Likeness:
    """How like a tile or a region each tile of this slide is, and the nearest ones."""
    return await views.read(job.slide_id, feature_views.likeness, job.folder, choice, service.folder, limit)


@router.get("/similar-tiles")
async def job_similar_tiles(
    views: ViewsDep,
    service: ServiceDep,
    job: FinishedJobDep,
    choice: ChoiceDep,
    limit: Limit = 12,
    per_slide: Annotated[int, Query(ge=1, le=100, description="The most tiles of one slide.")] = 2,
) -> SimilarTiles:
    """The nearest tiles on other slides that were analysed with the same encoder and tile size."""
    slides = await run_in_threadpool(results_of_other_slides, service, job)
    found = await views.read(
        _SEARCHES, feature_views.similar_tiles, job.folder, choice, service.folder, slides, limit, per_slide
    )
    return await run_in_threadpool(without_outdated_matches, service, found)


@router.get("/feature-map", response_model=FeatureMap)
async def job_feature_map(
    request: Request, views: ViewsDep, service: ServiceDep, job: FinishedJobDep
) -> Response:
    """The tiles on a plane, where those with like features lie together."""
    return await views.cached(
        request, job.slide_id, "application/json", feature_views.map_json, job.folder, service.folder.root
    )
