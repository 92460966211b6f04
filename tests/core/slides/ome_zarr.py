"""Writes OME-Zarr with the zarr library, which milscope itself does not use."""

import numpy as np
import zarr

AXIS_TYPES = {"t": "time", "c": "channel"}


def write_ome_zarr(
    path, pixels, mpp=1.0, *, version="0.5", axes="cyx", scales=(1, 2, 4), unit="micrometer", **options
):
    """`pixels` are (y, x, channel). Other options are `name`, `channels`, and those of the arrays."""
    multiscale = {"name": options.pop("name", "scan"), "datasets": []}
    multiscale["axes"] = [
        {"name": axis, "type": AXIS_TYPES.get(axis, "space")} | ({"unit": unit} if axis in "xy" else {})
        for axis in axes
    ]
    attributes = {"multiscales": [multiscale], "omero": {"channels": options.pop("channels", [])}}
    group = zarr.open_group(path, mode="w", zarr_format=2 if version < "0.5" else 3)
    extra_axes = "".join(axis for axis in axes if axis not in "yxc")
    options.setdefault("chunks", tuple(400 if axis in "xy" else 1 for axis in axes))
    for number, scale in enumerate(scales):
        rows, columns = pixels.shape[0] // scale, pixels.shape[1] // scale
        squares = pixels[: rows * scale, : columns * scale].reshape(rows, scale, columns, scale, -1)
        level = squares.mean(axis=(1, 3), dtype=np.float32).round().astype(pixels.dtype)
        level = np.einsum(f"{extra_axes}yxc->{axes}", level[(None,) * len(extra_axes)])
        group.create_array(str(number), data=level, **options)
        steps = [mpp * scale if axis in "xy" else 1 for axis in axes]
        multiscale["datasets"].append(
            {"path": str(number), "coordinateTransformations": [{"type": "scale", "scale": steps}]}
        )
    (multiscale if version < "0.5" else attributes)["version"] = version
    group.attrs.update(attributes if version < "0.5" else {"ome": attributes})
    return path
