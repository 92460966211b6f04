"""summary.csv: one row a slide."""

import csv
import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from milscope.schemas.assessment import CAUSES
from milscope.schemas.base import Notice
from milscope.schemas.result import Lesion, Result
from milscope.storage.atomic import atomic_file

_OF_LONGEST_LESION = {f"longest_lesion_{field}": field for field in ("length_mm", "area_mm2", "probability")}


@dataclass(frozen=True)
class SummaryRow:
    slide: str  # with its extension, which keeps a spreadsheet from reading 00123 as a number
    result: Result | None = None
    error: Notice | None = None
    job_id: str | None = None
    path: Path | str | None = None  # tells apart slides of one name in different folders
    job_status: str = "submitted"  # for a row with neither a result nor an error
    newer_status: str | None = None  # of a later job, which has given no result
    folder: str | None = None  # of its results, beside the table

    @property
    def status(self) -> str:
        return "succeeded" if self.result else "failed" if self.error else self.job_status


def spreadsheet_text(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it as a formula."""
    is_formula = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text


def write_summary(rows: Iterable[SummaryRow], path: Path) -> None:
    with atomic_file(path) as partial:
        partial.write_bytes(summary_csv(rows))


def update_summary(rows: Sequence[SummaryRow], path: Path) -> None:
    """Write these rows, and keep the table's rows for other folders. The caller keeps other writers out."""
    replaced = {spreadsheet_text(row.folder or "").casefold() for row in rows}
    earlier: list[dict[str, object]] = []
    with suppress(FileNotFoundError, ValueError, csv.Error), path.open(newline="", encoding="utf-8") as file:
        earlier = [_as_written(cells) for cells in csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC)]
    kept = [cells for cells in earlier if str(cells["folder"]).casefold() not in replaced]
    with atomic_file(path) as partial:
        partial.write_bytes(_table_csv([*kept, *map(_cells, rows)]))


def summary_csv(rows: Iterable[SummaryRow]) -> bytes:
    return _table_csv([_cells(row) for row in rows])


def _as_written(cells: dict[str, object]) -> dict[str, object]:
    filled = {key: value for key, value in cells.items() if key and value != ""}
    for name in ("tile_count", "lesion_count"):
        if isinstance(count := filled.get(name), float):
            filled[name] = int(count)
    return {"folder": Path(str(filled.get("slide"))).stem} | filled  # 0.2.0 did not name the folder


def _table_csv(table: list[dict[str, object]]) -> bytes:
    def filled(*names: str) -> list[str]:
        return [name for name in names if any(cells.get(name) is not None for cells in table)]

    def starting(*prefixes: str) -> list[str]:
        return list(dict.fromkeys(name for cells in table for name in cells if name.startswith(prefixes)))

    columns = ["slide", "status", "prediction", *starting("prob_")]
    columns += filled("target", "value", "risk")
    columns += starting("area_mm2_", "largest_focus_mm2_")
    columns += ["tile_count", "warnings", "error", "message", "model", "mpp", "seconds"]
    columns += filled("assessed_share", *(f"not_assessed_mm2_{cause}" for cause in CAUSES.values()))
    columns += filled("outline_tissue_share", "held_out_fold", "true_label", "job_id", "newer_job")
    columns += filled("path", "folder", "lesion_count", *_OF_LONGEST_LESION, "estimated_category")
    columns += filled("cannot_rule_out")
    text = io.StringIO(newline="")
    # Quoted, so that a semicolon in a name starts no new cell where that is the separator.
    writer = csv.DictWriter(text, columns, quoting=csv.QUOTE_NONNUMERIC, extrasaction="ignore")
    writer.writeheader()
    for cells in table:
        writer.writerow({key: spreadsheet_text(v) if isinstance(v, str) else v for key, v in cells.items()})
    return text.getvalue().encode(errors="backslashreplace")


def _cells(row: SummaryRow) -> dict[str, object]:
    cells: dict[str, object] = {"slide": row.slide, "status": row.status, "job_id": row.job_id}
    cells |= {"newer_job": row.newer_status, "folder": row.folder}
    if row.path:
        cells["path"] = str(row.path)
    if row.error:
        cells |= {"error": row.error.code, "message": row.error.message}
    if not (result := row.result):
        return cells
    cells |= {f"prob_{name}": round(chance, 6) for name, chance in result.probabilities.items()}
    for name, area in (result.areas or {}).items():
        cells[f"area_mm2_{name}"] = round(area.area_mm2, 4)
        cells[f"largest_focus_mm2_{name}"] = round(area.largest_focus_mm2, 4)
    if assessment := result.assessment:
        cells["assessed_share"] = round(assessment.assessed_share, 6)
        for cause, part in assessment.not_assessed.items():
            cells[f"not_assessed_mm2_{cause}"] = part.area_mm2 and round(part.area_mm2, 4)
    if result.lesions is not None:
        cells |= _lesion_cells([lesion for lesion in result.lesions if lesion.is_likely])
    if result.outline:
        cells["outline_tissue_share"] = round(result.outline.tissue_share, 6)
    if result.held_out:
        cells |= {"held_out_fold": result.held_out.fold, "true_label": result.held_out.label}
    if not result.probabilities:
        cells |= {"target": result.target} | {name: float(f"{x:.7g}") for name, x in result.figures.items()}
    return cells | {
        # A number is written as one: as text, a negative one would be taken for a formula.
        "prediction": float(result.prediction)
        if result.prediction and result.value is not None
        else result.prediction,
        "tile_count": result.tile_count,
        "cannot_rule_out": result.cannot_rule_out,
        "warnings": " ".join(warning.code for warning in result.warnings),
        "message": " ".join(warning.message for warning in result.warnings),
        "model": result.provenance.model,
        "mpp": result.provenance.mpp,
        "seconds": round(result.seconds["total"], 2),
    }


def _lesion_cells(lesions: list[Lesion]) -> dict[str, object]:
    cells: dict[str, object] = {"lesion_count": len(lesions)}
    if longest := max(lesions, key=lambda lesion: lesion.length_mm, default=None):
        cells |= {column: round(getattr(longest, field), 4) for column, field in _OF_LONGEST_LESION.items()}
    return cells | {"estimated_category": next((it.category for it in lesions if it.category), None)}
