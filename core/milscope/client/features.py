"""The client's calls on a result's stored features."""

from collections.abc import Sequence

from milscope.client.connection import Connection, parse_answer, segment
from milscope.stored_features.answers import FeatureMap, Likeness, SimilarTiles

Region = Sequence[tuple[float, float]]


class Features:
    """`Client.features`. Give either a `tile`, which is a row of `Client.tiles`, or a `region`.

    A region is a polygon's corners, in level-0 pixels from the origin of the slide's bounds.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def likeness(
        self, job_id: str, *, tile: int | None = None, region: Region | None = None, limit: int = 12
    ) -> Likeness:
        """How alike each tile of the same slide is, and the nearest ones."""
        query = _choice(tile, region) | {"limit": limit}
        return parse_answer(Likeness, self._connection.get(f"jobs/{segment(job_id)}/likeness", params=query))

    def similar_tiles(
        self,
        job_id: str,
        *,
        tile: int | None = None,
        region: Region | None = None,
        limit: int = 12,
        per_slide: int = 2,
    ) -> SimilarTiles:
        """The nearest tiles on other slides that were analysed with the same encoder and tile size."""
        query = _choice(tile, region) | {"limit": limit, "per_slide": per_slide}
        answer = self._connection.get(f"jobs/{segment(job_id)}/similar-tiles", params=query)
        return parse_answer(SimilarTiles, answer)

    def map(self, job_id: str) -> FeatureMap:
        """The tiles on a plane, where those with like features lie together."""
        return parse_answer(FeatureMap, self._connection.get(f"jobs/{segment(job_id)}/feature-map"))


def _choice(tile: int | None, region: Region | None) -> dict[str, int | str]:
    query: dict[str, int | str] = {} if tile is None else {"tile": tile}
    if region is not None:
        query["region"] = ",".join(f"{x:.0f},{y:.0f}" for x, y in region)
    return query
