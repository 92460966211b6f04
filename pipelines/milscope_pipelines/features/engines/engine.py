"""What the pipeline needs of an encoder that is ready to run."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor


class Engine(Protocol):
    arithmetic: str
    batch_size: int

    def encode(self, pixels: Tensor) -> NDArray[np.float32]:
        """uint8 (up to batch_size, side, side, 3) -> (tiles, features). Threads may call at once."""
