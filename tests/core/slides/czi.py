"""Writes CZI files as a Zeiss slide scanner lays them out: with JPEG XR, scenes and a pyramid."""

import struct

import imagecodecs
import numpy as np

PIXEL_TYPES = {(1, 1): 0, (2, 1): 1, (1, 3): 3, (2, 3): 4}  # by bytes and channels
UNCOMPRESSED, JPEG, JPEG_XR = 0, 1, 4
RGB_24, BGR_24 = (bytes.fromhex(f"b1853d77768dc9{last}") for last in ("0d", "0c"))  # JPEG XR's format ids
STAGE_ORIGIN = (-91_237, 30_411)
FRAME_PX, OVERLAP_PX, REDUCED_PX = 420, 40, 256


def write_czi(
    path, channels, mpp=1.0, *, scenes=None, scales=(2, 4), compression=JPEG_XR, quality=95, bits=0
):
    """`channels` is one picture or a list of them. `scenes` are lists of (x, y, width, height) to scan."""
    channels = channels if isinstance(channels, list) else [channels]
    height, width = channels[0].shape[:2]
    scenes = scenes or [[(0, 0, width, height)]]
    body, entries = bytearray(), []
    for channel, pixels in enumerate(channels):
        for scene, areas in enumerate(scenes):
            for number, (place, picture) in enumerate(_blocks(np.atleast_3d(pixels), areas, scales)):
                x, y, across, down = place
                axes = [
                    (b"X", x + STAGE_ORIGIN[0], across, picture.shape[1]),
                    (b"Y", y + STAGE_ORIGIN[1], down, picture.shape[0]),
                    (b"C", channel, 1, 1),
                    (b"S", scene, 1, 1),
                ]
                is_frame = picture.shape[:2] == (down, across)
                axes += [(b"M", number, 1, 1)] if is_frame else []
                kind = PIXEL_TYPES[picture.itemsize, picture.shape[2]]
                head = b"DV", kind, 544 + len(body), 0, compression, 2 * (not is_frame), len(axes)
                entries.append(
                    struct.pack("<2siqiib5xi", *head)
                    + b"".join(struct.pack("<4siifi", *axis[:3], 0, axis[3]) for axis in axes)
                )
                data = _encoded(picture, compression, quality)
                header = (struct.pack("<iiq", 0, 0, len(data)) + entries[-1]).ljust(256, b"\0")
                body += _segment(b"ZISRAWSUBBLOCK", header + data)

    sizes = {"SizeX": width, "SizeY": height, "SizeS": len(scenes), "ComponentBitCount": bits}
    image = "".join(f"<{name}>{value}</{name}>" for name, value in sizes.items() if value)
    distances = "".join(
        f'<Distance Id="{axis}"><Value>{mpp * 1e-6}</Value>'
        "<DefaultUnitFormat>µm</DefaultUnitFormat></Distance>"
        for axis in "XY"
    )
    xml = f"<Information><Image>{image}</Image></Information><Scaling><Items>{distances}</Items></Scaling>"
    xml = f"<ImageDocument><Metadata>{xml}</Metadata></ImageDocument>".encode()
    metadata = _segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml)
    attachments = _segment(b"ZISRAWATTDIR", bytes(256))
    directory = _segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    at = 544 + len(body)
    places = at + len(metadata) + len(attachments), at, 0, at + len(metadata)
    header = _segment(b"ZISRAWFILE", struct.pack("<ii40xiqqiq", 1, 0, 0, *places).ljust(512, b"\0"))
    path.write_bytes(header + body + metadata + attachments + directory)
    return path


def _blocks(pixels, areas, scales):
    """Yield a scene's overlapping frames, then its reduced pictures, which are black outside them."""
    scanned = np.zeros_like(pixels)
    for left, top, width, height in areas:
        for y in range(top, top + height - OVERLAP_PX, FRAME_PX - OVERLAP_PX):
            for x in range(left, left + width - OVERLAP_PX, FRAME_PX - OVERLAP_PX):
                part = slice(y, min(y + FRAME_PX, top + height)), slice(x, min(x + FRAME_PX, left + width))
                scanned[part] = frame = pixels[part]
                yield (x, y, *frame.shape[1::-1]), frame
    left, top = (min(area[axis] for area in areas) for axis in (0, 1))
    right, bottom = (max(area[axis] + area[axis + 2] for area in areas) for axis in (0, 1))
    for scale in scales:
        step = REDUCED_PX * scale
        for y in range(top, bottom - scale, step):
            for x in range(left, right - scale, step):
                part = scanned[y : min(y + step, bottom), x : min(x + step, right)]
                rows, columns = part.shape[0] // scale, part.shape[1] // scale
                squares = part[: rows * scale, : columns * scale].reshape(rows, scale, columns, scale, -1)
                yield (x, y, *part.shape[1::-1]), squares.mean(axis=(1, 3)).round().astype(pixels.dtype)


def _encoded(picture, compression, quality):
    if compression == JPEG_XR:
        stream = imagecodecs.jpegxr_encode(np.ascontiguousarray(picture.squeeze()), level=quality / 100)
        return stream.replace(RGB_24, BGR_24, 1)  # the same colours, to be decoded in Zeiss's order
    return picture[..., ::-1].tobytes()


def _segment(kind, body):
    return struct.pack("<16sqq", kind, len(body), len(body)) + body
