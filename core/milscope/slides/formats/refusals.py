"""Tell sound files that milscope cannot read from damaged ones, and say how to export the sound ones."""

import re
from pathlib import Path

from milscope.errors import ErrorCode, MilscopeError
from milscope.slides.damage import corrupt_slide

BIO_FORMATS = "Export it as a pyramidal RGB OME-TIFF, with QuPath or with Bio-Formats' bfconvert."
OWN_SOFTWARE = "Export it as SVS or as a pyramidal RGB TIFF, with the scanner's own software."
# The name of each format that no decoder here reads, and how to export it, by suffix.
UNREAD_FORMATS = {
    ".vsi": ("Olympus VSI", BIO_FORMATS),
    ".isyntax": ("Philips iSyntax", "Export it as TIFF with Philips' software, or with isyntax2raw."),
    ".i2syntax": ("Philips iSyntax", OWN_SOFTWARE),
    ".kfb": ("KFBio KFB", OWN_SOFTWARE),
    ".sdpc": ("Sqray SDPC", OWN_SOFTWARE),
    ".mds": ("Motic MDS", OWN_SOFTWARE),
    ".mdsx": ("Motic MDSX", OWN_SOFTWARE),
    ".tmap": ("UNIC TMAP", OWN_SOFTWARE),
    ".tron": ("InteMedic TRON", OWN_SOFTWARE),
    ".nd2": ("Nikon ND2", BIO_FORMATS),
    ".lif": ("Leica LIF", BIO_FORMATS),
    ".oir": ("Olympus OIR", BIO_FORMATS),
    ".zvi": ("Zeiss ZVI", BIO_FORMATS),
}
SUFFIX_BY_SIGNATURE = {
    rb"\xf1\x01\xee\xeeKFB": ".kfb",
    rb"(<\?xml[^>]*>\s*)?<DataObject ObjectType=\"DPUfsImport\"": ".isyntax",
    rb"SIS\0": ".vsi",  # an .ets file from its data folder
}
SIGNATURE_BYTES = 128

# OpenSlide has one error for every fault, so only its message tells them apart. These mean a sound file.
UNREAD_VARIANT = re.compile(
    "unsupported|not supported|unrecognized|cannot handle"
    "|image flavor|photometric|attribute \\w+ value|couldn't read (planar|pixelrep|bits|samples)"  # DICOM
    "|unexpected (associated )?image \\(|no pyramid levels found"
    "|not hier_0|expected version"  # MIRAX
    "|must be (36|rgb)|color components|restart interval|directory layout",  # Hamamatsu
    re.IGNORECASE,
)
GARBLED = re.compile("pars\\w+ .*xml|jpeg|invalid tiff|short read|can't decode", re.IGNORECASE)
VENDORS = {
    "dicom": ("DICOM", BIO_FORMATS),
    "leica": ("Leica SCN", BIO_FORMATS),
    "ventana": ("Ventana", BIO_FORMATS),
    "zeiss": ("Zeiss CZI", BIO_FORMATS),
    "ome-zarr": ("OME-Zarr", "Export it again as 8-bit RGB, with bioformats2raw."),
    "deep-zoom": ("Deep Zoom", "Export it again with `vips dzsave`."),
    "mirax": ("MIRAX", OWN_SOFTWARE),
}


def refuse_unread_format(path: Path, start: bytes) -> None:
    """Raise if a file's first bytes or its suffix show a format that milscope does not read."""
    suffixes = (suffix for signature, suffix in SUFFIX_BY_SIGNATURE.items() if re.match(signature, start))
    if known := UNREAD_FORMATS.get(next(suffixes, path.suffix.lower())):
        name, how_to_export = known
        raise MilscopeError(
            ErrorCode.UNSUPPORTED_SLIDE, f"milscope does not read {name} files. {how_to_export}"
        )


def vsi_data_folder(path: Path) -> Path:
    return path.with_name(f"_{path.stem}_")


def vsi_refusal(path: Path) -> MilscopeError:
    missing = "" if vsi_data_folder(path).is_dir() else ", which is missing here"
    return MilscopeError(
        ErrorCode.UNSUPPORTED_SLIDE,
        f"This Olympus VSI file holds only previews. The scan is in its data folder{missing}, and milscope "
        f"does not read VSI. Keep the file beside that folder (_name_ for name.vsi). {BIO_FORMATS}",
    )


def unread_variant(vendor: str, reason: str) -> MilscopeError:
    name, how_to_export = VENDORS.get(vendor, (vendor.capitalize(), OWN_SOFTWARE))
    return MilscopeError(
        ErrorCode.UNSUPPORTED_SLIDE,
        f"milscope cannot read this kind of {name} file ({reason}). {how_to_export} "
        "It must be a brightfield scan, not a fluorescence one.",
    )


def openslide_refusal(vendor: str, reason: str, *, is_whole: bool) -> MilscopeError:
    """The error for a file that OpenSlide does not open. `is_whole` says that its structure was checked."""
    if UNREAD_VARIANT.search(reason) or (is_whole and not GARBLED.search(reason)):
        return unread_variant(vendor, reason)
    return corrupt_slide(f"this {vendor} file does not open ({reason})")
