"""What the service says of tiles by their features: how alike they are, and where they lie on a map."""

from pydantic import Field

from milscope.geometry import Rect
from milscope.results.layers import Layer
from milscope.schemas.api import JobId, SlideId
from milscope.schemas.base import Schema


class Match(Schema):
    tile: int = Field(description="Its row in its result's tiles.csv, from 0.")
    box: Rect = Field(description="In level-0 pixels from the origin of its slide's bounds.")
    likeness: float = Field(description="1 is the same features; 0 is as alike as the slide's average tile.")


class Likeness(Schema):
    layer: Layer
    values: list[float | None] = Field(description="By row of tiles.csv. Null for a tile not assessed.")
    chosen: list[int] = Field(description="The assessed tiles that were asked about.")
    nearest: list[Match] = Field(description="The most alike of this slide's other tiles, best first.")


class MatchElsewhere(Match):
    slide_id: SlideId
    slide_name: str
    job_id: JobId


class SimilarTiles(Schema):
    matches: list[MatchElsewhere] = Field(description="Best first.")
    searched_slides: int
    skipped_slides: int = Field(
        description="Analysed slides with no stored features of the same encoder and tile size."
    )


class FeatureMap(Schema):
    """A place for each row of tiles.csv, from 0 to 1, such that tiles with like features lie together."""

    x: list[float | None] = Field(description="Null for a tile that was not assessed.")
    y: list[float | None]
    branch_layer: Layer | None = Field(description="The colours of `branches`, for a model with several.")
    branches: list[int] | None = Field(
        description="The branch that attends most to each tile, or 0 where none gives it more than even "
        "attention."
    )
