"""Bags as training sees them."""

from typing import NamedTuple

from numpy.typing import ArrayLike


class LabelledBag(NamedTuple):
    features: ArrayLike  # (tiles, width). Converted at each use and never kept, so it may live on disk.
    label: int  # an index into the card's classes
