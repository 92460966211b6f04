import json

from playwright.sync_api import expect
from shapely import box
from shapely.geometry import shape

from tests.annotations.files import feature, geojson
from tests.viewer.browsing import open_slide, serious_axe_findings, to_screen

VIEW = (0, 0, 900, 700)


def test_a_slide_is_corrected_by_mouse_and_keyboard_beside_a_colleague(
    page, service, job, console_errors, tmp_path
):
    url = f"/slides/{job['slide_id']}/annotations"

    def stored(count):
        expect(page.get_by_role("list", name="Annotations").get_by_role("listitem")).to_have_count(count)
        expect(page.get_by_text("All saved")).to_be_visible()
        return [(each["label"], shape(each["geometry"])) for each in service.http.get(url).json()["features"]]

    def draw(*points):
        stage = page.locator(".stage").bounding_box()
        for number, point in enumerate(points):
            x, y = to_screen(page, VIEW, *point)
            page.mouse.move(stage["x"] + x, stage["y"] + y, steps=4)
            if number == 0:
                page.mouse.down()
        page.mouse.up()

    open_slide(page, service, job, view="correct", box=",".join(map(str, VIEW)))
    page.keyboard.press("d")
    expect(page.get_by_role("button", name="Draw a region")).to_have_attribute("aria-pressed", "true")
    draw((300, 250), (580, 250), (580, 450), (300, 450), (300, 250))
    [(label, drawn)] = stored(1)
    assert label == "tumour"
    assert drawn.hausdorff_distance(box(300, 250, 580, 450)) < 4

    theirs = feature(box(100, 500, 300, 600), "theirs", classification={"name": "normal"})
    service.http.patch(url, json={"revision": 1, "add": [theirs]}).raise_for_status()
    draw((150, 520), (250, 520), (250, 580), (150, 580))
    expect(page.get_by_role("alert")).to_contain_text("Your change was not saved")
    assert serious_axe_findings(page) == []
    page.get_by_role("button", name="Dismiss").click()
    assert [label for label, _ in stored(2)] == ["tumour", "normal"]
    console_errors[:] = [error for error in console_errors if "409" not in error]

    for key in "dnarrzu":  # the third tile's rejection is undone, and it is marked unsure
        page.keyboard.press(key)
    answers = stored(5)[2:]
    assert [label for label, _ in answers] == ["tumour", "normal", "Ignore*"]
    tiles = service.http.get(f"/jobs/{job['id']}/tiles.json").json()
    ranked = sorted(
        zip(tiles["values"]["prob_tumour"], tiles["x"], tiles["y"], strict=True), key=lambda t: -t[0]
    )
    expected = [(x, y, x + tiles["width"], y + tiles["height"]) for _, x, y in ranked[:3]]
    assert [tile.bounds for _, tile in answers] == expected

    edited = feature(box(100, 500, 200, 600), "theirs", classification={"name": "Stroma"})
    (tmp_path / "qupath.geojson").write_text(geojson(edited, feature(box(0, 0, 50, 50), "new")))
    page.locator("input[type=file]").set_input_files(tmp_path / "qupath.geojson")
    assert [label for label, _ in stored(6)][-2:] == ["Stroma", ""]
    page.keyboard.press("Control+z")
    assert stored(5)[-1] == ("normal", box(100, 500, 300, 600))
    with page.expect_download() as download:
        page.get_by_role("link", name="Export GeoJSON").click()
    assert download.value.suggested_filename == "drawn.geojson"
    assert json.loads(download.value.path().read_bytes()) == service.http.get(url).json()
