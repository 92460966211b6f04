"""Which of an encoder's outputs make a tile's features. Alone here, so that --help needs no pydantic."""

from typing import Literal

Pooling = Literal["final", "last_three_stages", "enlarged_texture", "class_and_mean"]
