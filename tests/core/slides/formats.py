"""Writers of the scanners' formats, as small as OpenSlide accepts them."""

import struct

import numpy as np
import simplejpeg
import tifffile
from openslide import ImageSlide
from openslide.deepzoom import DeepZoomGenerator
from PIL import Image, ImageCms
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.uid import JPEGBaseline8Bit, VLWholeSlideMicroscopyImageStorage, generate_uid

FRAME_PX = 200


def _jpeg(pixels):
    return simplejpeg.encode_jpeg(pixels, 92, colorsubsampling="422")


def _padded(pixels, multiple_px=FRAME_PX):
    height, width = pixels.shape[:2]
    return np.pad(pixels, ((0, -height % multiple_px), (0, -width % multiple_px), (0, 0)), mode="edge")


def _reduced(pixels, scale):
    return np.asarray(Image.fromarray(pixels).reduce(scale))


def _frames(pixels, encode=_jpeg):
    """Encoded tiles by (column, row), in reading order."""
    padded = _padded(pixels)
    return {
        (x // FRAME_PX, y // FRAME_PX): encode(padded[y : y + FRAME_PX, x : x + FRAME_PX].copy())
        for y in range(0, len(padded), FRAME_PX)
        for x in range(0, padded.shape[1], FRAME_PX)
    }


def _dataset(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def write_dicom_series(
    folder,
    pixels,
    mpp,
    *,
    label=None,
    prefix="",
    suffix=".dcm",
    scales=(4,),
    count_padding=False,
    encode=_jpeg,
    syntax=JPEGBaseline8Bit,
    **tags,
):
    """A file for the full level, for each of `scales`, and for the `label` if given. Returns the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    series, study, frame_of_reference = (generate_uid() for _ in range(3))
    images = [("ORIGINAL", "VOLUME", "NONE", pixels, mpp)]
    images += [("DERIVED", "VOLUME", "RESAMPLED", _reduced(pixels, scale), scale * mpp) for scale in scales]
    images += [] if label is None else [("ORIGINAL", "LABEL", "NONE", label, 50)]
    for number, (origin, flavour, derivation, image, image_mpp) in enumerate(images):
        image = _padded(image) if count_padding else image
        frames = list(_frames(image, encode).values())
        spacing = _dataset(PixelSpacing=[image_mpp / 1000] * 2)
        profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
        dataset = _dataset(
            SOPClassUID=VLWholeSlideMicroscopyImageStorage,
            SOPInstanceUID=generate_uid(),
            SeriesInstanceUID=series,
            StudyInstanceUID=study,
            FrameOfReferenceUID=frame_of_reference,
            Modality="SM",
            ImageOrientationSlide=[0, -1, 0, -1, 0, 0],
            ImageType=[origin, "PRIMARY", flavour, derivation],
            DimensionOrganizationType="TILED_FULL",
            TotalPixelMatrixColumns=image.shape[1],
            TotalPixelMatrixRows=image.shape[0],
            TotalPixelMatrixFocalPlanes=1,
            Rows=FRAME_PX,
            Columns=FRAME_PX,
            NumberOfFrames=len(frames),
            SamplesPerPixel=3,
            PhotometricInterpretation="YBR_FULL_422",
            PlanarConfiguration=0,
            BitsAllocated=8,
            BitsStored=8,
            HighBit=7,
            PixelRepresentation=0,
            OpticalPathSequence=[_dataset(ICCProfile=profile)],
            SharedFunctionalGroupsSequence=[_dataset(PixelMeasuresSequence=[spacing])],
            PixelData=encapsulate(frames),
        )
        dataset.update(tags)
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.save_as(folder / f"{prefix}{number}{suffix}", enforce_file_format=True)
    return folder


def write_padded_tiff(path, pixels, tags_of_level, scales=(1, 2, 4, 8)):
    """A pyramid whose sizes count the padding to whole tiles. `tags_of_level` takes a number and a scale."""
    with tifffile.TiffWriter(path, append=True) as tiff:
        for number, scale in enumerate(scales):
            level = _padded(_reduced(pixels, scale), 256)
            tags = {"subfiletype": int(number > 0), **tags_of_level(number, scale)}
            tiff.write(level, tile=(256, 256), compression="jpeg", metadata=None, **tags)
    return path


def write_ventana(path, pixels, joint=None):
    """At 1 µm per pixel. With the direction of a `joint` between two tiles, it is a BIF file."""
    scan = '<iScan Magnification="10" ScanRes="1"/>'
    stitching = (
        '<SlideStitchInfo><ImageInfo AOIScanned="1" Width="256" Height="256" NumRows="4" NumCols="5" '
        f'Pos-X="0" Pos-Y="0"><TileJointInfo Direction="{joint}" Tile1="2" Tile2="1"/></ImageInfo>'
        '</SlideStitchInfo><AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin>'
    )
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(pixels[:16, :16], description="Label Image", metadata=None, extratags=_xml_packet(scan))
    bif = {"extratags": _xml_packet(f"<EncodeInfo>{stitching}</EncodeInfo>")} if joint else {}
    return write_padded_tiff(
        path, pixels, lambda number, scale: {"description": f"level={number} mag={10 / scale}", **bif}
    )


def _xml_packet(xml):
    return [(700, "B", len(xml), xml.encode(), True)]


def write_philips(path, pixels, scans=1):
    """At 1 µm per pixel."""

    def attribute(name, content):
        return f'<Attribute Name="{name}">{content}</Attribute>'

    def spacing(scale):
        return attribute("DICOM_PIXEL_SPACING", f'"{scale / 1000}" "{scale / 1000}"')

    levels = "".join(
        f'<DataObject ObjectType="PixelDataRepresentation">{spacing(scale)}</DataObject>'
        for scale in (1, 2, 4, 8)
    )
    scan = attribute("PIM_DP_IMAGE_TYPE", "WSI") + spacing(1)
    scan += attribute("PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE", f"<Array>{levels}</Array>")
    images = f'<DataObject ObjectType="DPScannedImage">{scan}</DataObject>' * scans
    xml = attribute("PIM_DP_SCANNED_IMAGES", f"<Array>{images}</Array>")
    first = {
        "software": "Philips DP v1.0",
        "description": f'<DataObject ObjectType="DPUfsImport">{xml}</DataObject>',
    }
    return write_padded_tiff(path, pixels, lambda number, scale: {} if number else first)


def write_mirax(path, pixels, mpp, *, origin_frames=(0, 0), leave_out=()):
    """`pixels` in the middle of a transparent canvas, less the frames (column, row) in `leave_out`."""
    frames = {place: data for place, data in _frames(pixels).items() if place not in leave_out}
    columns, rows = (
        2 * origin + last + 1 for origin, last in zip(origin_frames, max(_frames(pixels)), strict=True)
    )
    folder = path.with_suffix("")
    folder.mkdir(parents=True)
    Image.new("RGB", (64, 64), "red").save(path, "JPEG")
    (folder / "Data0000.dat").write_bytes(b"".join(frames.values()))

    records, offset = b"", 0
    for (column, row), data in frames.items():
        number = (row + origin_frames[1]) * columns + column + origin_frames[0]
        records += struct.pack("<4i", number, offset, len(data), 0)
        offset += len(data)
    slide_id = "0" * 32
    root = len("01.02" + slide_id)
    pointers = struct.pack("<7i", root + 8, 0, root + 12, 0, root + 20, len(frames), 0)
    (folder / "Index.dat").write_bytes(f"01.02{slide_id}".encode() + pointers + records)

    sections = {
        "GENERAL": {
            "SLIDE_ID": slide_id,
            "IMAGENUMBER_X": columns,
            "IMAGENUMBER_Y": rows,
            "OBJECTIVE_MAGNIFICATION": 20,
            "CameraImageDivisionsPerSide": 1,
        },
        "HIERARCHICAL": {
            "INDEXFILE": "Index.dat",
            "HIER_COUNT": 1,
            "HIER_0_NAME": "Slide zoom level",
            "HIER_0_COUNT": 1,
            "HIER_0_VAL_0_SECTION": "LEVEL_0",
            "NONHIER_COUNT": 1,
            "NONHIER_0_NAME": "Unused",
            "NONHIER_0_COUNT": 1,
        },
        "DATAFILE": {"FILE_COUNT": 1, "FILE_0": "Data0000.dat"},
        "LEVEL_0": {
            "IMAGE_CONCAT_FACTOR": 0,
            "IMAGE_FORMAT": "JPEG",
            "IMAGE_FILL_COLOR_BGR": 0xFFFFFF,
            "OVERLAP_X": 0,
            "OVERLAP_Y": 0,
            "MICROMETER_PER_PIXEL_X": mpp,
            "MICROMETER_PER_PIXEL_Y": mpp,
            "DIGITIZER_WIDTH": FRAME_PX,
            "DIGITIZER_HEIGHT": FRAME_PX,
        },
    }
    lines = [
        line
        for name, keys in sections.items()
        for line in (f"[{name}]", *(f"{key} = {value}" for key, value in keys.items()))
    ]
    (folder / "Slidedat.ini").write_text("\r\n".join(lines), encoding="utf-8-sig")
    return path


def write_deep_zoom(path, pixels, properties=None, suffix="jpeg", tile_px=254, overlap_px=1):
    """The tiles are cut by OpenSlide's own generator. `properties` are saved as libvips saves them."""
    zoom = DeepZoomGenerator(ImageSlide(Image.fromarray(pixels)), tile_px, overlap_px)
    path.write_text(zoom.get_dzi(suffix))
    folder = path.with_name(f"{path.stem}_files")
    for level, counts in enumerate(zoom.level_tiles):
        (folder / str(level)).mkdir(parents=True)
        for column, row in np.ndindex(counts):
            zoom.get_tile(level, (column, row)).save(folder / f"{level}/{column}_{row}.{suffix}", quality=95)
    if properties:
        listed = (
            f"<property><name>{name}</name><value>{it}</value></property>" for name, it in properties.items()
        )
        (folder / "vips-properties.xml").write_text(
            f'<image xmlns="http://www.vips.ecs.soton.ac.uk//dzsave"><properties>{"".join(listed)}</properties></image>'
        )
    return path
