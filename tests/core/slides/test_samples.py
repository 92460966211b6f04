"""Stored samples become the section's own colours, and features of misread ones are not reused."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom.uid import JPEG2000, JPEGBaseline8Bit

from milscope.geometry import Rect
from milscope.slides.display import render_region
from milscope.slides.opening import open_slide
from tests.core.slides.formats import write_dicom_series
from tests.core.slides.reading import refused, section

# Glass at the top and the left, and tissue in the rest.
CORNER = section()[:400, :400]
TISSUE = section()[200:600, 200:600]
TILED = {"tile": (256, 256), "compression": "zlib"}


def assert_shows(path, pixels=CORNER, *, revision):
    with open_slide(path) as slide:
        for scale in (1, 4):
            shown = render_region(slide, Rect(0, 0, 400, 400), (400 // scale,) * 2)
            assert abs(np.asarray(shown, int) - Image.fromarray(pixels).reduce(scale)).mean() < 5
        assert slide.decoding_revision == revision


def with_bits(bits):
    return CORNER.astype(np.uint16) << (bits - 8)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 15, 16])
def test_samples_are_scaled_by_their_significant_bits(tmp_path, bits):
    tifffile.imwrite(tmp_path / "a.ome.tif", with_bits(bits), metadata={"SignificantBits": bits}, **TILED)
    largest = [(281, "H", 3, [2**bits - 1] * 3, True)]
    tifffile.imwrite(tmp_path / "b.tif", with_bits(bits), extratags=largest, byteorder=">")
    planes, metadata = with_bits(bits).transpose(2, 0, 1), {"axes": "CYX", "SignificantBits": bits}
    tifffile.imwrite(tmp_path / "c.ome.tif", planes, photometric="minisblack", metadata=metadata)
    tifffile.imwrite(tmp_path / "unstated.tif", with_bits(bits), **TILED)
    for path in tmp_path.iterdir():
        assert_shows(path, revision=bits < 16)


def test_samples_that_already_fill_sixteen_bits_are_not_brightened(tmp_path):
    tifffile.imwrite(tmp_path / "a.ome.tif", with_bits(16), metadata={"SignificantBits": 12})
    assert_shows(tmp_path / "a.ome.tif", revision=0)


def test_stated_bits_need_no_glass(tmp_path):
    samples = TISSUE.astype(np.uint16) << 4
    tifffile.imwrite(tmp_path / "a.ome.tif", samples, metadata={"SignificantBits": 12})
    tifffile.imwrite(tmp_path / "b.tif", samples, extratags=[(281, "H", 1, 4095, True)])
    for path in tmp_path.iterdir():
        assert_shows(path, TISSUE, revision=1)


def test_twelve_bit_jpeg_is_read(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", with_bits(12), tile=(256, 256), compression="jpeg", bitspersample=12)
    assert_shows(tmp_path / "a.tif", revision=0)


@pytest.mark.parametrize("options", [{}, TILED], ids=str)
@pytest.mark.parametrize("fourth", [0, 90, 255])
def test_a_fourth_sample_that_is_not_alpha_is_left_out(tmp_path, fourth, options):
    samples = np.dstack([CORNER, np.full((400, 400), fourth, np.uint8)])
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", extrasamples=["unspecified"], **options)
    assert_shows(tmp_path / "a.tif", revision=fourth != 255)


def write_imagej(path, order, **metadata):
    tifffile.imwrite(
        path, CORNER.transpose(2, 0, 1)[order], imagej=True, metadata={"axes": "CYX", **metadata}
    )
    return path


def lookup_tables(colours):
    return [np.outer(colour, np.arange(256)).astype(np.uint8) for colour in colours]


@pytest.mark.parametrize(
    ("order", "metadata"),
    [
        ([0, 1, 2], {"mode": "composite"}),
        ([0, 1, 2], {"axes": "ZYX", "Labels": ["Red", "Green", "Blue"]}),
        ([2, 0, 1], {"mode": "composite", "LUTs": lookup_tables(np.eye(3)[[2, 0, 1]])}),
    ],
)
def test_imagej_channels_are_put_together(tmp_path, order, metadata):
    assert_shows(write_imagej(tmp_path / "a.tif", order, **metadata), revision=0)


@pytest.mark.parametrize("metadata", [{"axes": "ZYX"}, {"LUTs": lookup_tables(1 - np.eye(3))}])
def test_other_imagej_stacks_are_not_taken_for_colour(tmp_path, metadata):
    with refused("unsupported_slide", "greyscale"):
        open_slide(write_imagej(tmp_path / "a.tif", [0, 1, 2], **metadata))


def jpeg(**options):
    return JPEGBaseline8Bit, lambda frame: imagecodecs.jpeg8_encode(frame, level=92, **options)


def jpeg_2000(mode, **options):
    def encode(frame):
        samples = np.asarray(Image.fromarray(frame).convert(mode))
        return imagecodecs.jpeg2k_encode(samples, level=45, codecformat="j2k", reversible=False, **options)

    return JPEG2000, encode


RGB_JPEG = jpeg(outcolorspace="RGB", subsampling="444")
# The photometric tag, how frames are really stored, and whether OpenSlide alone gets them wrong.
DICOM_COLOURS = {
    "YCbCr JPEG": ("YBR_FULL_422", jpeg(subsampling="422"), False),
    "RGB JPEG": ("RGB", RGB_JPEG, False),
    "YCbCr JPEG tagged RGB": ("RGB", jpeg(subsampling="422"), True),
    "whole YCbCr JPEG tagged RGB": ("RGB", jpeg(subsampling="444"), True),
    "JPEG 2000 with its transform": ("YBR_ICT", jpeg_2000("RGB", mct=True), False),
    "YCbCr JPEG 2000": ("YBR_ICT", jpeg_2000("YCbCr", mct=False), True),
    "RGB JPEG 2000 tagged YCbCr": ("YBR_ICT", jpeg_2000("RGB", mct=False), False),
}


@pytest.mark.parametrize("pixels", [CORNER, TISSUE], ids=["glass", "no glass"])
@pytest.mark.parametrize("kind", DICOM_COLOURS)
def test_dicom_colours_are_right_whatever_the_tag_says(tmp_path, kind, pixels):
    tag, (syntax, encode), was_wrong = DICOM_COLOURS[kind]
    write_dicom_series(tmp_path, pixels, 1.0, encode=encode, syntax=syntax, PhotometricInterpretation=tag)
    assert_shows(tmp_path, pixels, revision=was_wrong)


@pytest.mark.parametrize("marks", [(b"", b""), (b"Adobe", b"Other")], ids=["marked", "unmarked"])
def test_rgb_jpeg_that_dicom_tags_as_ycbcr_is_refused(tmp_path, marks):
    def encode(frame):
        stream = RGB_JPEG[1](frame).replace(*marks)
        if marks[0]:  # number the components, in the frame's header and in the scan's
            stream = stream.replace(b"R\x11\0G\x11\0B", b"\0\x11\0\1\x11\0\2").replace(
                b"R\0G\0B", b"\0\0\1\0\2"
            )
        return stream

    with refused("unsupported_slide", "colour space is tagged YBR_FULL_422"):
        open_slide(write_dicom_series(tmp_path, CORNER, 1.0, encode=encode))
