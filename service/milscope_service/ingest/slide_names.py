"""A file's name is its user's text: it is shown and searched, and never becomes a path."""

import re
import unicodedata

_LONGEST_NAME = 255


def display_name(sent: str) -> str:
    last_part = re.split(r"[/\\]", sent)[-1]
    # Control and formatting characters could hide or reorder what a list shows.
    name = "".join(c for c in last_part if unicodedata.category(c) not in ("Cc", "Cf", "Cs")).strip()
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME - 21]}…{name[-20:]}"
    return name or "slide"


def stored_name(sent: str) -> str:
    suffix = re.search(r"\.[a-z0-9]{1,10}$", display_name(sent).lower())
    return f"slide{suffix[0] if suffix else ''}"
