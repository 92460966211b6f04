"""Which pixel sizes to believe. None is ever guessed, and objective power is never used."""

from milscope.schemas.slide import COARSEST_UM, FINEST_UM, PixelSize

# TIFF's resolution tags often hold a printing default: 72 dpi is 353 µm, and 1200 dpi is 21 µm.
COARSEST_FROM_RESOLUTION_UM = 16.0
MAX_ASPECT = 4.0
UM_PER_UNIT = {
    "nm": 1e-3,
    "nanometer": 1e-3,
    "µm": 1.0,
    "um": 1.0,
    "\\u00b5m": 1.0,  # as ImageJ escapes it
    "micrometer": 1.0,
    "micron": 1.0,
    "microns": 1.0,
    "mm": 1e3,
    "millimeter": 1e3,
    "cm": 1e4,
    "centimeter": 1e4,
    "inch": 25_400.0,
    "m": 1e6,
    "meter": 1e6,
}


def stated_pixel_size(x_um: float, y_um: float, coarsest_um: float = COARSEST_UM) -> PixelSize | None:
    """What a file states, if that is plausible."""
    if (
        all(FINEST_UM <= um <= coarsest_um for um in (x_um, y_um))
        and 1 / MAX_ASPECT <= x_um / y_um <= MAX_ASPECT
    ):
        return PixelSize(x_um=x_um, y_um=y_um, source="file")
    return None


def pixel_size_from_resolution(x_per_unit: float, y_per_unit: float, unit: str) -> PixelSize | None:
    if not (x_per_unit and y_per_unit):
        return None
    unit_um = micrometres("1", unit)
    return stated_pixel_size(unit_um / x_per_unit, unit_um / y_per_unit, COARSEST_FROM_RESOLUTION_UM)


def micrometres(length: str, unit: str = "µm") -> float:
    """A length from a file's metadata, or 0 if it is none."""
    return number(length) * UM_PER_UNIT.get(unit.lower().replace("\N{GREEK SMALL LETTER MU}", "µ"), 0.0)


def number(text: str) -> float:
    """A number from a file's metadata, or 0 if it is none. Scanners write their locale's decimal mark."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return 0.0
