"""Parses the values that people type in a table: blanks, ids, numbers, and yes or no."""

import math
import re
import unicodedata
from collections.abc import Collection

BLANKS = {"", "-", "--", "'--", "–", "—", ".", "?", "na", "n/a", "n.a.", "<na>", "nan", "null"}
BLANKS |= {"missing", "unknown", "not available", "not applicable", "not reported", "not evaluated"}
# TCGA writes [Not Available] and the like, and a spreadsheet's failed formula shows as #N/A or #VALUE!.
MARKED_BLANK = re.compile(r"\[(not .*|unknown|discrepancy|pending|completed)\]|#(n/a|name\?|[a-z/0]+!)")
ANSWERS = {
    **dict.fromkeys(("1", "yes", "y", "true", "t"), True),
    **dict.fromkeys(("0", "no", "n", "false", "f"), False),
}


def is_blank(cell: str) -> bool:
    return cell.casefold() in BLANKS or bool(MARKED_BLANK.fullmatch(cell.casefold()))


def word(cell: str) -> str:
    """Normalise a cell: collapse its spaces, and turn a whole number written as 1.0 into 1."""
    return re.sub(r"^(\d+)[.,]00?$", r"\1", " ".join(unicodedata.normalize("NFKC", cell).split()))


def id_key(cell: str) -> str:
    """Normalise an id, which a spreadsheet may have formatted: 01004, 1 004 and 1,004 all give 1004."""
    text = word(cell).casefold().replace(" ", "")
    is_number = re.fullmatch(r"\d+|\d{1,3}([,.]\d{3})+", text)
    return (re.sub(r"\D", "", text).lstrip("0") or "0") if is_number else text


def number(cell: str, thousands_mark: str = "") -> float | None:
    """Parse a number with a decimal point or comma. Return None if the cell holds no finite number."""
    text = re.sub(r"(?<=\d)[ '’](?=\d{3}\b)", "", word(cell)).replace("\N{MINUS SIGN}", "-")
    if thousands_mark and _is_grouped(text, thousands_mark):
        text = text.replace(thousands_mark, "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def thousands_mark(column: Collection[str]) -> str | None:
    """Return a column's thousands separator: "" if it has none, and None if 1,234 is ambiguous."""
    holders = {mark: [cell for cell in column if mark in cell] for mark in ",."}
    may_group = [
        mark for mark, cells in holders.items() if cells and all(_is_grouped(cell, mark) for cell in cells)
    ]
    if not may_group:
        return ""
    if len(may_group) == 1 and all(holders.values()):
        return may_group[0]  # the other mark is the decimal one
    # Read 1.234 as a fraction, unless the column also has three-digit whole numbers such as 987.
    is_fraction = may_group == ["."] and not any(re.fullmatch(r"\d{3}", cell) for cell in column)
    return "" if is_fraction else None


def _is_grouped(cell: str, mark: str) -> bool:
    decimal_mark = "." if mark == "," else ","
    return bool(re.fullmatch(rf"-?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{decimal_mark}]\d+)?", cell))
