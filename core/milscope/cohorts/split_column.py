"""Recognises the columns that divide a table into training and test rows, whatever their headings."""

import re
from collections import Counter
from dataclasses import replace

from milscope.cohorts.cells import ANSWERS, is_blank, word
from milscope.cohorts.problems import some_of
from milscope.cohorts.samples import Split
from milscope.cohorts.table_files import Cells, invalid_table
from milscope.cohorts.tables import Table, heading_key

SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "dev", "tune", "tuning"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
}
# Headings of a column of yes and no, and the split that each answer means.
SPLIT_FLAGS: dict[str, dict[bool, Split]] = {
    **{
        key: {True: "test", False: "train"}
        for key in ("istest", "testset", "holdout", "isholdout", "heldout")
    },
    **{key: {True: "train", False: "test"} for key in ("istrain", "train", "trainset", "istraining")},
}
MOST_PARTS = 10
# Values such as "train_internal" and "external test" mark a column as a split. milscope cannot interpret
# them, so it then refuses the column instead of ignoring it.
LOOSE_PARTS = (re.compile(r"(\b|_)(train|discovery)", re.I), re.compile(r"(\b|_)(test|val|hold|held)", re.I))


def split_of(cell: str, heading: str) -> Split | None:
    flags, answer = SPLIT_FLAGS.get(heading_key(heading)), ANSWERS.get(word(cell).casefold())
    return (
        flags[answer] if flags and answer is not None else SPLITS.get(heading_key(cell).removesuffix("set"))
    )


def with_one_split_column(table: Table, has_slides: bool) -> Table:
    """Turn columns headed train, val and test into one. CLAM fills them with flags, or else with slides."""
    parts = {
        place: split
        for place, heading in enumerate(table.header)
        if (split := split_of(re.sub(r"^i[ns]", "", heading_key(heading)), ""))
    }
    if len(set(parts.values())) < 2:
        return table
    rows = [(number, row + [""] * (len(table.header) - len(row))) for number, row in table.body]
    rows = [(number, row) for number, row in rows if row != table.header]
    filled = [(number, row[at], split) for number, row in rows for at, split in parts.items() if row[at]]
    if not all(is_blank(cell) or _is_ticked(cell) is not None for _, cell, _ in filled):
        listed = [(number, [cell, split]) for number, cell, split in filled if not is_blank(cell)]
        return table if has_slides else replace(table, header=["slide", "split"], body=listed)

    def others(row: Cells) -> Cells:
        return [cell for place, cell in enumerate(row) if place not in parts]

    def ticked_split(row: Cells) -> str:
        ticked = " and ".join(dict.fromkeys(split for at, split in parts.items() if _is_ticked(row[at])))
        return ticked or ("" if "train" in parts.values() else "train")

    first, *rest = others(table.header) or [""]
    heading = f"split ({', '.join(table.header[place] for place in parts)})"
    header = [heading, first or ("" if has_slides else "slide"), *rest]  # pandas gives its index no heading
    return replace(
        table, header=header, body=[(number, [ticked_split(row), *others(row)]) for number, row in rows]
    )


def _is_ticked(cell: str) -> bool | None:
    return cell.casefold() == "x" or ANSWERS.get(word(cell).casefold())


def find_split(table: Table, usual: int | None, taken: set[int], notes: list[str]) -> int | None:
    """Return the index of the split column, or None.

    `usual` is the index of a column whose heading says split. The columns in `taken` have other uses.
    """
    divisions = {}
    for place, heading in enumerate(table.header):
        cells = [row[place] if place < len(row) else "" for _, row in table.body if row != table.header]
        filled = Counter({cell: count for cell, count in Counter(cells).items() if not is_blank(cell)})
        if place not in taken and filled and (place == usual or _is_split(heading, filled)):
            divisions[place] = tuple(split_of(cell, heading) for cell in cells)
    if not divisions:
        return None
    chosen = usual if usual in divisions else min(divisions)
    others = [table.header[place] for place, parts in divisions.items() if parts != divisions[chosen]]
    if others and chosen != usual:
        either = some_of([table.header[chosen], *others], MOST_PARTS)
        raise invalid_table(table.path, f"has several splits: {either}. Pick one with `split_column`.")
    if others or chosen != usual:
        unused = f" That of {some_of(others)} is not." if others else ""
        notes.append(f"The column {table.header[chosen]} holds a split, which is followed.{unused}")
    return chosen


def _is_split(heading: str, cells: Counter[str]) -> bool:
    if "split" in re.split(r"[\W\d_]+", heading.casefold()):
        return True
    known = {cell: split for cell in cells if (split := split_of(cell, heading))}
    # "valid" alone is more likely a check of quality than a split.
    if {"train", "test"} & set(known.values()) and 2 * sum(cells[cell] for cell in known) > cells.total():
        return True
    return len(cells) <= MOST_PARTS and all(any(map(part.search, cells)) for part in LOOSE_PARTS)
