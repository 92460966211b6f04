"""What the user says of feature files, where they do not record it."""

from dataclasses import dataclass

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.features import Pooling


@dataclass(frozen=True)
class Declared:
    encoder: str | None = None
    pooling: Pooling | None = None
    tile_um: float | None = None
    step_um: float | None = None  # from one tile to the next, where they overlap or leave gaps
    mpp: float | None = None

    def check_unused(self) -> None:
        """A model fixes how its slides are embedded, so an option that says otherwise is a mistake."""
        if self.encoder or self.pooling or self.tile_um or self.step_um:
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                "--encoder, --pooling, --tile-um and --step-um describe feature files. The model says how "
                "its slides are embedded: leave them out.",
            )
