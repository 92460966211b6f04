"""A finished analysis, and the folder that stores it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from milscope.checked_tiles import Flaws
from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Tiles
from milscope.results.tile_map import TileMap, format_1_maps
from milscope.schemas.assessment import CAUSES, Flaw
from milscope.schemas.model_card import ModelCard, without_digests
from milscope.schemas.result import RESULT_FORMAT_VERSION, Result
from milscope.slides.content import content_sha256


@dataclass(frozen=True, eq=False)
class Analysis:
    result: Result
    card: ModelCard  # as it stood then: the model may since have been replaced
    tiles: Tiles
    maps: list[TileMap]  # in the order of `result.maps`
    flaws: Flaws | None = None  # None in format 1, where every tile was taken to be sound

    @property
    def is_assessed(self) -> NDArray[np.bool_]:
        return np.ones(len(self.tiles), bool) if self.flaws is None else self.flaws == Flaw.NONE

    def not_assessed(self) -> dict[Flaw, Tiles]:
        """The tissue that was not assessed, be it among `tiles` or left out, for each flaw that it has."""
        left_out = {Flaw.INK: self.result.inked_tiles, Flaw.UNREADABLE: self.result.unreadable_tiles}
        found = {}
        for flaw in CAUSES:
            corners_px = np.array(left_out.get(flaw) or [], np.int64).reshape(-1, 2)
            if self.flaws is not None:
                corners_px = np.concatenate([self.tiles.corners_px[self.flaws == flaw], corners_px])
            if len(corners_px):
                found[flaw] = replace(self.tiles, corners_px=corners_px)
        return found

    def values(self, map_name: str) -> NDArray[Any]:
        """One map's value on each tile."""
        return {tile_map.name: tile_map.values for tile_map in self.maps}[map_name]

    def save(self, folder: Path) -> None:
        """Write into an existing folder, in today's format; the caller makes it appear atomically."""
        described = {"format_version": RESULT_FORMAT_VERSION, "maps": [each.info for each in self.maps]}
        result = self.result.model_copy(update=described)
        (folder / "result.json").write_text(result.model_dump_json(indent=2), encoding="utf-8")
        (folder / "model.json").write_text(without_digests(self.card).model_dump_json(), encoding="utf-8")
        np.savez(
            folder / "tiles.npz",
            allow_pickle=False,
            corners_px=self.tiles.corners_px,
            footprint_px=(self.tiles.width_px, self.tiles.height_px),
            **({} if self.flaws is None else {"flaws": self.flaws}),
            **{f"map_{index}": tile_map.values for index, tile_map in enumerate(self.maps)},
        )

    def check_slide(self, slide_path: Path) -> None:
        """Two slides can have one size, and a map over the wrong tissue looks as good as a right one."""
        if self.result.provenance.slide_sha256 is None:
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                "This result comes from a feature file alone, so its slide is not known. "
                "Analyse the file again, and attach the slide with `slides`.",
            )
        if self.result.provenance.slide_sha256 != content_sha256(slide_path):
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                f"{slide_path} is not the slide that gave this result. If it has been edited since, "
                "analyse it again.",
            )

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            fields = json.loads((folder / "result.json").read_bytes())
            if fields["format_version"] > RESULT_FORMAT_VERSION:
                raise MilscopeError(
                    ErrorCode.NEWER_FORMAT,
                    f"A newer milscope wrote the result in {folder}. Upgrade to open it.",
                )
            result = Result.model_validate(fields)
            with np.load(folder / "tiles.npz") as arrays:
                return cls(
                    result=result,
                    card=ModelCard.model_validate_json((folder / "model.json").read_bytes()),
                    tiles=Tiles(arrays["corners_px"], *arrays["footprint_px"].tolist()),
                    maps=_stored_maps(result, arrays),
                    flaws=arrays.get("flaws"),
                )
        except (FileNotFoundError, EOFError, BadZipFile, KeyError, TypeError, ValueError) as error:
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                f"{folder} is not a whole result, with result.json, model.json and tiles.npz as "
                "`milscope predict` writes them. Analyse the slide again.",
            ) from error


def _stored_maps(result: Result, arrays: Mapping[str, NDArray[Any]]) -> list[TileMap]:
    if result.maps is None:
        return format_1_maps(result, arrays)
    return [TileMap(values=arrays[f"map_{index}"], **dict(info)) for index, info in enumerate(result.maps)]
