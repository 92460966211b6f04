"""How well tile scores find the lesions: average precision, and the FROC curve."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry
from sklearn.metrics import average_precision_score

from milscope.geometry import Tiles
from milscope.reports.schema import Localisation

# Both as in the CAMELYON16 challenge.
SAME_LESION_WITHIN_UM = 75
FALSE_POSITIVES_PER_SLIDE = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)

TileValues = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Findings:
    """One kind of tile score on one slide."""

    scores: TileValues
    is_lesion: NDArray[np.bool_]
    lesion_scores: TileValues  # each lesion's best detection; -inf where it has none
    false_scores: TileValues  # the detections on no lesion


def match_lesions(tiles: Tiles, scores: TileValues, lesions: BaseGeometry, mpp: float) -> Findings:
    """Match one slide's tile scores against its true lesions.

    A tile is positive if its centre lies in a lesion. A detection is a local peak of the scores, and finds
    every lesion that it overlaps.
    """
    size = np.array([tiles.width_px, tiles.height_px])
    shapely.prepare(lesions)
    is_lesion = shapely.intersects_xy(lesions, tiles.corners_px + size / 2)
    peaks = _peaks(tiles.corners_px / size, scores)
    # Shrink each tile by half a pixel, so that a tile that only touches a lesion does not overlap it.
    boxes = shapely.box(*(tiles.corners_px[peaks] + 0.5).T, *(tiles.corners_px[peaks] + size - 0.5).T)
    parts, clusters = _parts(lesions), _parts(lesions.buffer(SAME_LESION_WITHIN_UM / 2 / mpp))
    part, cluster = shapely.STRtree(clusters).query(shapely.point_on_surface(parts), predicate="within")
    cluster_of_part = cluster[np.argsort(part)]
    box, part = shapely.STRtree(parts).query(boxes, predicate="intersects")
    lesion_scores = np.full(len(clusters), -np.inf, dtype=np.float32)
    np.maximum.at(lesion_scores, cluster_of_part[part], scores[peaks][box])
    return Findings(scores, is_lesion, lesion_scores, np.delete(scores[peaks], box))


def localisation(slides: Sequence[Findings]) -> Localisation | None:
    is_lesion = np.concatenate([slide.is_lesion for slide in slides])
    if not is_lesion.any():
        return None
    lesion_scores = np.concatenate([slide.lesion_scores for slide in slides])
    false_scores = np.sort(np.concatenate([[-np.inf], *(slide.false_scores for slide in slides)]))[::-1]
    sensitivities = {}
    for rate in FALSE_POSITIVES_PER_SLIDE:
        first_too_many = false_scores[min(int(rate * len(slides)), len(false_scores) - 1)]
        sensitivities[rate] = float(np.mean(lesion_scores > first_too_many))
    return Localisation(
        slides=len(slides),
        tiles=len(is_lesion),
        lesion_tiles=is_lesion.sum(),
        lesions=len(lesion_scores),
        average_precision=average_precision_score(
            is_lesion, np.concatenate([slide.scores for slide in slides])
        ),
        froc=float(np.mean(list(sensitivities.values()))),
        sensitivities=sensitivities,
    )


def _parts(geometry: BaseGeometry) -> NDArray[np.object_]:
    return np.asarray(shapely.get_parts([] if geometry.is_empty else geometry))


def _peaks(corners_in_tiles: NDArray[np.float64], scores: TileValues) -> NDArray[np.bool_]:
    """Return which tiles outscore all their neighbours. In a tie, the earlier tile wins."""
    earlier, later = KDTree(corners_in_tiles).query_pairs(1.01, p=np.inf, output_type="ndarray").T
    is_peak = np.ones(len(scores), dtype=bool)
    is_peak[np.where(scores[earlier] >= scores[later], later, earlier)] = False
    return is_peak
