"""OME-Zarr folders, and zips of them."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr

from milscope.slides.archive import unpack_slide
from milscope.slides.content import content_sha256, find_slides
from milscope.slides.display import thumbnail
from milscope.slides.opening import open_slide
from tests.core.slides.ome_zarr import write_ome_zarr
from tests.core.slides.reading import (
    SECTION_TILES,
    assert_holds_the_section,
    block,
    refused,
    section,
    tiles_of,
    tissue_of,
)

SMALL = section()[:400, :400]


@pytest.fixture
def store(tmp_path):
    return write_ome_zarr(tmp_path / "a.ome.zarr", SMALL, version="0.4", chunks=(1, 200, 200))


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    "options",
    [
        {"version": "0.4", "axes": "tczyx", "compressors": {"id": "blosc", "cname": "lz4"}},
        {"version": "0.4", "chunk_key_encoding": {"name": "v2", "separator": "/"}, "order": "F"},
        {"version": "0.5", "chunks": (3, 128, 256), "shards": (3, 512, 512)},
        {"version": "0.5", "axes": "yxc", "scales": (1,), "mpp": 1000, "unit": "nanometer"},
    ],
    ids=str,
)
def test_a_store_reads_the_same_however_it_is_laid_out(tmp_path, options):
    path = write_ome_zarr(tmp_path / "a", section(), **options)
    assert_holds_the_section(path)
    assert np.array_equal(tiles_of(path)[2, 2], section()[192:288, 192:288])
    with open_slide(path) as slide:
        assert tuple(level.downsample_x for level in slide.levels) == options.get("scales", (1, 2, 4))


@pytest.mark.parametrize(
    "channels",
    [[{"color": it} for it in ("0000FF", "00FF00", "FF0000")], [{"label": it} for it in "BGR"]],
    ids=["colours", "labels"],
)
def test_channels_are_put_in_the_order_that_the_metadata_gives(tmp_path, channels):
    assert_holds_the_section(write_ome_zarr(tmp_path / "a", section()[..., ::-1], channels=channels))


def test_twelve_bits_in_sixteen_are_scaled(tmp_path):
    assert_holds_the_section(write_ome_zarr(tmp_path / "a", section().astype(np.uint16) << 4))


def test_a_scale_for_all_levels_multiplies_each_levels_own(store):
    whole = [{"type": "scale", "scale": [1, 0.5, 0.25]}]
    edit_json(store / ".zattrs", lambda it: it["multiscales"][0].update(coordinateTransformations=whole))
    with open_slide(store) as slide:
        assert (slide.info.pixel_size.x_um, slide.info.pixel_size.y_um) == (0.25, 0.5)


def test_a_scale_without_a_unit_is_no_pixel_size(tmp_path):
    with refused("mpp_unknown"):
        tissue_of(write_ome_zarr(tmp_path / "a", SMALL, unit=None))


def test_unscanned_areas_are_white_at_every_level(tmp_path):
    pixels = np.pad(section()[:, :1100], ((0, 700), (0, 900), (0, 0)))
    path = write_ome_zarr(tmp_path / "a", pixels)
    assert_holds_the_section(path)
    with open_slide(path) as slide:
        for longest_px in (2000, 500):
            picture = np.asarray(thumbnail(slide, longest_px))
            assert (picture[:, longest_px * 56 // 100 :] == 255).all()


@pytest.mark.parametrize("count", [1, 3, 4, 6])
def test_fluorescence_is_refused_by_name(tmp_path, count):
    glow = np.dstack([243 - section()] * 2)[..., :count]
    with refused("unsupported_slide", "fluorescence"):
        tissue_of(write_ome_zarr(tmp_path / "a", glow, scales=(1,), chunks=(1, 600, 600)))


def test_channels_that_are_named_for_dyes_are_refused_however_bright(tmp_path):
    channels = [{"label": label} for label in ("DAPI", "CD8", "CD20")]
    with refused("unsupported_slide", "dyes, as a fluorescence"):
        open_slide(write_ome_zarr(tmp_path / "a", SMALL, scales=(1,), channels=channels))


def test_of_a_converters_images_the_largest_scan_is_read(tmp_path):
    zarr.open_group(tmp_path, zarr_format=2).attrs["bioformats2raw.layout"] = 3
    options = {"version": "0.4", "axes": "tczyx", "scales": (1,)}
    write_ome_zarr(tmp_path / "0", np.zeros((1300, 1300, 1), np.uint8), name="macro image", **options)
    write_ome_zarr(tmp_path / "1", section(), **options)
    assert_holds_the_section(tmp_path)
    assert open_slide(tmp_path).warnings == []
    write_ome_zarr(tmp_path / "2", SMALL, **options)
    assert [warning.code for warning in open_slide(tmp_path).warnings] == ["other_images"]


def test_a_converters_list_of_images_says_where_they_are(tmp_path):
    zarr.open_group(tmp_path).attrs["ome"] = {"bioformats2raw.layout": 3}
    listing = zarr.open_group(tmp_path / "OME").attrs
    listing["ome"] = {"series": ["scans/first", "mask"]}
    write_ome_zarr(tmp_path / "scans/first", section(), scales=(1,))
    write_ome_zarr(tmp_path / "mask", SMALL, scales=(1,), name="macro mask image")
    assert_holds_the_section(tmp_path)
    assert open_slide(tmp_path).warnings == []
    listing["ome"] = {"series": ["../other"]}
    with refused("unsupported_slide", "outside its own folder"):
        open_slide(tmp_path)


@pytest.mark.parametrize(("default", "plane"), [(2, 2), (7, 0)])
def test_the_default_focus_plane_is_read_if_it_is_there(tmp_path, default, plane):
    group = zarr.open_group(write_ome_zarr(tmp_path, section(), axes="zcyx", scales=(1,)))
    stack = np.zeros((3, *group["0"].shape[1:]), np.uint8)
    stack[plane] = group["0"][0]
    group.create_array("0", data=stack, chunks=(1, 1, 400, 400), overwrite=True)
    group.attrs["ome"] = group.attrs["ome"] | {"omero": {"rdefs": {"defaultZ": default}}}
    assert_holds_the_section(tmp_path)
    assert open_slide(tmp_path).decoding_revision == bool(plane)


def test_a_search_lists_each_store_once_and_no_other_zarr(tmp_path, store):
    zarr.open_group(tmp_path / "analysis.zarr")
    write_ome_zarr(tmp_path / "analysis.zarr/images/thumbnail", SMALL, scales=(1,))
    assert find_slides(tmp_path) == [store]
    with refused("unsupported_slide", "not an OME-Zarr image"):
        open_slide(tmp_path / "analysis.zarr")


@pytest.mark.parametrize("with_folder", [True, False])
def test_a_zipped_store_has_the_content_of_its_folder(tmp_path, store, with_folder):
    expected = content_sha256(store)
    (store / ".DS_Store").write_text("from a file manager")
    root = (tmp_path, store.name) if with_folder else (store, ".")
    archive = Path(shutil.make_archive(tmp_path / "a", "zip", *root))
    entry = unpack_slide(archive, tmp_path / "unpacked")
    assert content_sha256(entry) == expected
    assert tissue_of(entry) == tissue_of(store)


def test_chunks_that_swap_places_change_the_digest(store):
    before, (first, last) = content_sha256(store), (store / "0/0.0.0", store / "0/0.1.1")
    contents = first.read_bytes(), last.read_bytes()
    first.write_bytes(contents[1])
    last.write_bytes(contents[0])
    assert content_sha256(store) != before


@pytest.mark.parametrize("path", ["../other/0", "ABSOLUTE", ".hidden"])
def test_a_level_outside_the_store_is_refused(tmp_path, store, path):
    shutil.copytree(store, tmp_path / "other")
    (store / ".hidden").symlink_to(tmp_path / "other/0")
    path = path.replace("ABSOLUTE", str(tmp_path / "other/0"))
    edit_json(store / ".zattrs", lambda it: it["multiscales"][0]["datasets"][0].update(path=path))
    with refused("unsupported_slide", "outside its own folder"):
        open_slide(store)


@pytest.mark.parametrize("name", ["0", "0/0.0.0", ".zattrs"])
def test_a_link_out_of_the_store_is_refused(tmp_path, store, name):
    (store / name).rename(tmp_path / "outside")
    (store / name).symlink_to(tmp_path / "outside")
    with refused("unsupported_slide", "outside its own folder"):
        open_slide(store)


@pytest.mark.parametrize(
    "codec", [{"compressor": {"id": "pickle"}}, {"filters": [{"id": "pickle"}]}], ids=str
)
def test_a_codec_that_could_run_code_is_refused(store, codec):
    edit_json(store / "0/.zarray", lambda it: it.update(codec))
    with refused("unsupported_slide", "OME-Zarr.*compression.*Export it"):
        open_slide(store)


def test_another_version_is_refused_by_name(tmp_path):
    with refused("unsupported_slide", "version 0.6; it reads 0.4 and 0.5"):
        open_slide(write_ome_zarr(tmp_path / "a", SMALL, version="0.6"))


@pytest.mark.parametrize(
    ("name", "content"),
    [(".zattrs", "{"), (".zattrs", "[]"), (".zattrs", '{"multiscales": [{}]}'), ("1/.zarray", "{}")],
)
def test_garbled_metadata_is_damage(store, name, content):
    (store / name).write_text(content)
    with refused("corrupt_slide"):
        open_slide(store)


@pytest.mark.parametrize(
    "harm", [lambda chunk: chunk.write_bytes(b"garbled"), Path.unlink], ids=["garbled", "gone"]
)
def test_a_damaged_chunk_loses_only_the_tiles_on_it(tmp_path, harm):
    harm(write_ome_zarr(tmp_path / "a", section()) / "0/c/1/0/0")
    tiles = tiles_of(tmp_path / "a")
    assert set(tiles) == SECTION_TILES
    assert {place for place, pixels in tiles.items() if pixels is None} == block(2, 2, 5, 5)


@pytest.mark.parametrize("fill_value", [0, 255])
def test_a_level_that_a_copy_left_empty_is_not_taken_for_unscanned(tmp_path, fill_value):
    path = write_ome_zarr(tmp_path / "a", section(), fill_value=fill_value)
    shutil.rmtree(path / "2/c")
    assert_holds_the_section(path)


def test_a_huge_chunk_is_too_large(store):
    edit_json(store / "0/.zarray", lambda it: it.update(chunks=[3, 20_000, 20_000]))
    with refused("too_large"):
        open_slide(store)


def test_a_missing_library_is_named(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorstore", None)
    with refused("unsupported_slide", "pip install tensorstore$"):
        open_slide(store)
