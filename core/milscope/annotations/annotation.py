"""An annotation: a labelled region of a slide. Outlines and lesions are both read from annotations."""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.base import Schema

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]
Ring = Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=3)]
Polygon = Annotated[list[Ring], Field(min_length=1)]  # its edge, then its holes

# A name that starts like this asks for the region to be left out, whatever follows.
_ORDER = re.compile(r"\s*(exclu|ignor|art[ie]fact)", re.IGNORECASE)
_LEFT_OUT = re.compile(
    r"\b(exclu\w*|ignor\w*|art[ie]fact\w*|omit(ted)?|skip(ped)?|removed?|discard(ed)?|(leave|left) out"
    r"|(do not|don t) (analy[sz]e|use|include)|unusable"
    r"|ink(s|ed)?|pens?|pen(mark|ink)\w*|markers?|(tissue)?fold(s|ed|ing)?|wrinkles?|tears?|cracks?|holes?"
    r"|blur(s|red|ry|ring)?|out of focus|oof|(un|de)focus+ed"
    r"|(air)?bubbles?|dust|dirt|debris|scratch(es)?|cover ?slip|glass|background)\b"
)
_NEGATED_ORDER = re.compile(r"\w+ free\b")  # as in "artefact-free"
# Generic words, which do not tell what a region marks.
_FILLER = re.compile(
    r"\b(annotations?|regions?|roi|areas?|polygon|rectangle|ellipse|unclassified|none|tissue|mark(ing)?s?|spots?"
    r"|air|edge|and|or|to|large|small|black|blue|green|red|yellow|orange)\b"
)


class Annotation(Schema):
    polygons: list[Polygon]  # in level-0 pixels
    # QuPath counts from the origin of the slide's bounds, and ASAP from that of the file.
    is_relative_to_bounds: bool = True
    class_name: str = ""  # QuPath's classification, or ASAP's group
    name: str = ""
    exclude: bool | None = None  # the GeoJSON property "exclude", if there is one
    is_detection: bool = False  # a cell or a tile that a program found

    @property
    def label(self) -> str:
        """The class, or else the name. Empty if both are generic, such as "Annotation 3"."""
        return next((text for text in (self.class_name, self.name) if _says_something(text)), "")

    def is_left_out(self, tissue_names: Collection[str] = ()) -> bool:
        """Whether the region is marked as excluded or as an artefact. Raise if its marks are ambiguous.

        `tissue_names`, in lower case, are never taken for artefacts: a model may have a class "fold".
        """
        class_name, name, label = (
            "" if text.casefold() in tissue_names else text
            for text in (self.class_name, self.name, self.label)
        )
        is_ordered = any(
            _ORDER.match(text) and not _NEGATED_ORDER.match(words_of(text))
            for text in (*class_name.split(":"), name)
        )
        if self.exclude is not None:
            if is_ordered and not self.exclude:
                raise self.unclear("is named to be excluded, but its property exclude is false")
            return self.exclude
        if is_ordered or _names_artefact(label):
            return True
        if _LEFT_OUT.search(words_of(label)) or _names_artefact(name):
            raise self.unclear("may mark tissue, or a region to leave out")
        return False

    def unclear(self, doubt: str) -> MilscopeError:
        called = " and ".join(
            f"the {kind} {text[:80]!r}"
            for kind, text in (("class", self.class_name), ("name", self.name))
            if text
        )
        x, y = self.polygons[0][0][0]
        return MilscopeError(
            ErrorCode.INVALID_INPUT,
            f"The annotation at {x:.0f}, {y:.0f}{f' with {called}' if called else ''} {doubt}. Give it one "
            "plain class, such as Tumor, or Ignore to leave it out.",
        )


def words_of(text: str) -> str:
    """The words of a name in lower case, without numbers: "PenMark_2" gives "pen mark"."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))).casefold()


def to_geometry(polygons: list[Polygon]) -> "BaseGeometry":
    """Return the area that the polygons cover, repaired where a freehand line crosses itself."""
    import shapely  # slow to import, and most slides have no annotations

    parts = shapely.MultiPolygon([shapely.Polygon(edge, holes) for edge, *holes in polygons])
    return shapely.make_valid(parts, method="structure", keep_collapsed=False)


def _says_something(text: str) -> bool:
    """Whether the text is more than a generic name. CAMELYON's groups, such as "_2", count as more."""
    return bool(re.fullmatch(r"_\d", text) or _FILLER.sub("", words_of(text)).strip())


def _names_artefact(text: str) -> bool:
    """True for "Blue ink 2", and false for "Tumour near ink"."""
    rest, count = _LEFT_OUT.subn("", words_of(text))
    return count > 0 and not _FILLER.sub("", rest).strip()
