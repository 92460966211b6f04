"""What to do about a slide that is damaged in part, or as a whole."""

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.base import Notice

MAX_UNREADABLE_SHARE = 0.1
# One damaged file tile touches up to 16 small tiles, and should not fail a small biopsy.
ALWAYS_TOLERATED_TILES = 16


class UnreadableChunkError(Exception):
    """One piece of a slide cannot be decoded. The rest of the slide may be sound."""


def corrupt_slide(cause: str) -> MilscopeError:
    return MilscopeError(
        ErrorCode.CORRUPT_SLIDE,
        f"The slide is damaged: {cause}. Copy it again from its source, or rescan it.",
    )


def check_damage(unreadable: int, total: int) -> Notice | None:
    """The warning for `unreadable` of `total` tiles. Raises where too few are left to trust a result."""
    if not unreadable:
        return None
    if unreadable > max(MAX_UNREADABLE_SHARE * total, min(ALWAYS_TOLERATED_TILES, total / 2)):
        raise corrupt_slide(
            f"{unreadable:,} of its {total:,} tiles cannot be read, more than {MAX_UNREADABLE_SHARE:.0%}"
        )
    return Notice(
        code="unreadable_tiles",
        message=f"{unreadable:,} of {total:,} tiles lie on damaged parts of the file and were left out. "
        "The result lists their corners as unreadable_tiles. Copy the slide again to have them analysed.",
    )
