import json

from playwright.sync_api import expect
from shapely import box
from shapely.geometry import shape

from tests.core.annotations.files import feature, geojson
from tests.web.browsing import open_slide, serious_axe_findings, slide_link, to_screen, wait_until_drawn
from tests.web.slide_page import WHOLE_SLIDE, drag_around, on_page

VIEW = (0, 0, 900, 700)


def test_a_slide_is_corrected_by_mouse_and_keyboard_beside_a_colleague(page, service, job, tmp_path):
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
    assert [label for label, _ in stored(2)] == ["tumour", "normal"]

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


def test_work_is_held_until_it_is_saved_or_dropped(team, service, slide_file):
    mine, theirs = team
    job = service.analyse(slide_file)
    url = f"/slides/{job['slide_id']}/annotations"
    held = mine.get_by_role("region", name="Unsaved work")

    def draw(page, x, y):
        drag_around(page, on_page(page, x, y), on_page(page, x + 100, y + 100))

    def stored(count):
        for page in team:
            expect(page.get_by_role("list", name="Annotations").get_by_role("listitem")).to_have_count(count)
            expect(page.get_by_text("All saved")).to_be_visible()
        return [(each["label"], each["author"]) for each in service.http.get(url).json()["features"]]

    for page in team:
        page.goto(slide_link(service, job, view="correct", box=WHOLE_SLIDE))
    for page in team:
        wait_until_drawn(page)
        page.get_by_role("button", name="Draw a region").click()
    theirs.get_by_role("radio", name="normal", exact=True).check()

    # Offline, I draw over a mark that I cannot have seen, and at a free place. Then I leave the view.
    mine.route(f"**{url}**", lambda route: route.abort())
    draw(theirs, 100, 100)
    expect(theirs.get_by_role("list", name="Annotations")).to_contain_text("Dr Okafor")
    draw(mine, 150, 150)
    draw(mine, 600, 100)
    mine.keyboard.press("c")
    expect(held).to_contain_text("2 changes not saved")
    mine.get_by_role("button", name="Sign out").click()
    mine.get_by_role("button", name="Keep").click()
    mine.once("dialog", lambda dialog: dialog.accept())
    mine.reload()
    expect(held).to_contain_text("2 changes not saved")
    mine.unroute(f"**{url}**")
    expect(held).to_contain_text("1 change not saved")
    expect(held).to_contain_text("A colleague has changed the annotations at this place")
    held.get_by_role("link", name="Show it").click()
    expect(mine.get_by_role("list", name="Annotations")).to_contain_text("Dr Okafor")
    assert serious_axe_findings(mine) == []
    held.get_by_role("button", name="Save mine anyway").click()
    colleague, (label, me), third = before = stored(3)
    assert (colleague, label, third) == (("normal", "Dr Okafor"), "tumour", ("tumour", me))

    mine.get_by_role("button", name="Remove normal").click()
    mine.keyboard.press("z")
    expect(mine.get_by_text("All saved")).to_be_visible()
    assert sorted(stored(3)) == sorted(before)

    # A key that is held answers one tile, and an answer that is dropped is not sent later.
    mine.route(f"**{url}", lambda route: route.fulfill(status=422, json={"detail": "Refused."}))
    mine.keyboard.press("n")
    for _ in range(5):
        mine.keyboard.down("a")
    mine.keyboard.up("a")
    expect(held).to_contain_text("1 change not savedYour mark “tumour” was not saved. Refused.")
    held.get_by_role("button", name="Drop mine").click()
    expect(mine.get_by_text("0 of 12 answered")).to_be_visible()
    assert len(stored(3)) == 3
