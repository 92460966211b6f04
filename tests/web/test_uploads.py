import hashlib
import shutil
import zipfile

from playwright.sync_api import expect

from tests.drawing import draw_tissue, write_svs
from tests.web.browsing import serious_axe_findings


def choose(page, *paths):
    page.locator("input[type=file]").set_input_files(paths)


def wait_for_result(page, name):
    expect(page.get_by_role("row").filter(has_text=name)).to_contain_text("%")


def test_dropped_slides_are_analysed_with_the_chosen_model(page, service, slide_file):
    page.goto(service.url)
    page.get_by_label("Model").select_option("targetedmil-only")
    page.evaluate(
        """(hex) => {
            const bytes = Uint8Array.from(hex.match(/../g), (pair) => parseInt(pair, 16));
            const dataTransfer = new DataTransfer();
            for (const n of [1, 2, 3]) dataTransfer.items.add(new File([bytes], `dropped-${n}.svs`));
            dispatchEvent(new DragEvent("drop", {dataTransfer}));
        }""",
        slide_file.read_bytes().hex(),
    )
    for number in (1, 2, 3):
        wait_for_result(page, f"dropped-{number}.svs")
    slides = service.http.get("/slides", params={"search": "dropped-"}).json()["items"]
    assert [slide["job"]["model"] for slide in slides] == ["targetedmil-only"] * 3


def test_a_zip_is_taken_as_one_slide(page, service, slide_file, tmp_path):
    with zipfile.ZipFile(tmp_path / "zipped.zip", "w") as archive:
        archive.write(slide_file, "scan/zipped.svs")
    page.goto(service.url)
    choose(page, tmp_path / "zipped.zip")
    wait_for_result(page, "zipped.")


def test_an_upload_resumes_after_the_page_is_reloaded(page, service, slide_file, tmp_path):
    path = shutil.copy(slide_file, tmp_path / "resumed.svs")
    content = path.read_bytes()
    half = len(content) // 2
    page.on("dialog", lambda dialog: dialog.accept())  # the warning on leaving during an upload
    page.goto(service.url)

    page.route("**/uploads/*", lambda route: None, times=1)  # the browser's bytes never arrive
    with page.expect_request(lambda request: request.method == "PATCH") as stalled:
        choose(page, path)
    headers = {
        "Tus-Resumable": "1.0.0",
        "Upload-Offset": "0",
        "Content-Type": "application/offset+octet-stream",
    }
    service.http.patch(stalled.value.url, content=content[:half], headers=headers).raise_for_status()
    expect(page.get_by_role("progressbar", name="Upload of resumed.svs")).to_be_visible()

    page.reload()
    with page.expect_request(lambda request: request.method == "PATCH") as resumed:
        choose(page, path)
    wait_for_result(page, "resumed.svs")
    assert resumed.value.headers["upload-offset"] == str(half)
    [slide] = service.http.get("/slides", params={"search": "resumed"}).json()["items"]
    assert slide["sha256"] == hashlib.sha256(content).hexdigest()


def test_a_refused_upload_shows_the_reason(page, service, slide_file, console_errors):
    problem = {"code": "too_large", "detail": "This file is past the limit."}
    page.route("**/uploads", lambda route: route.fulfill(status=413, json=problem))
    page.goto(service.url)
    choose(page, slide_file)
    expect(page.get_by_role("alert")).to_have_text(problem["detail"])
    console_errors.clear()


def test_a_slide_dropped_twice_is_announced_and_its_copy_can_be_deleted(page, service, tmp_path):
    path = write_svs(tmp_path / "twin.svs", draw_tissue(seed=12))
    notice = page.get_by_role("region", name="Slides uploaded twice")
    page.goto(service.url)
    choose(page, path, path)
    expect(page.get_by_text("twin.svs is being uploaded already.")).to_be_visible()
    wait_for_result(page, "twin.svs")
    expect(notice).to_have_count(0)

    choose(page, shutil.copy(path, tmp_path / "twin again.svs"))
    expect(notice).to_contain_text("twin again.svs has the same content as twin.svs")
    assert serious_axe_findings(page) == []
    notice.get_by_role("button", name="Delete the new copy").click()
    expect(notice).to_have_count(0)
    assert [it["name"] for it in service.http.get("/slides?search=twin").json()["items"]] == ["twin.svs"]


def test_upload_options_outlast_another_page_and_a_reload(page, service):
    chosen = {"Model": "wary", "Precision": "fast", "Tissue detection": "false", "Priority": "10"}
    page.goto(service.url)
    for label, value in chosen.items():
        page.get_by_label(label).select_option(value)
    page.get_by_role("link", name="Cohorts").click()
    page.go_back()
    page.reload()
    for label, value in chosen.items():
        expect(page.get_by_label(label)).to_have_value(value)
