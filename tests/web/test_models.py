"""The Models page, and the list's export."""

from playwright.sync_api import expect

from tests.web.browsing import serious_axe_findings


def test_a_model_is_exported_imported_made_the_default_and_removed(page, service, console_errors, tmp_path):
    page.goto(f"{service.url}/#/models")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export wary").click()
    download.value.save_as(file := tmp_path / download.value.suggested_filename)
    assert file.name == "wary.milscope"

    page.locator("input[type=file]").set_input_files(file)
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("exists. Choose another name, or set “Replace”.")
    console_errors.clear()
    page.get_by_label("Name", exact=True).fill("copy")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Make default: copy").click()
    expect(page.get_by_role("button", name="Remove copy")).to_be_disabled()
    assert service.http.get("/models").json()["default"] == "copy"
    assert serious_axe_findings(page) == []

    page.get_by_role("button", name="Make default: tiny").click()
    page.get_by_role("button", name="Remove copy").click()
    page.get_by_role("button", name="Remove", exact=True).click()
    expect(page.get_by_role("link", name="copy", exact=True)).to_have_count(0)


def test_the_list_exports_what_it_is_filtered_to(page, service, slide_file):
    service.analyse(slide_file, name="=doubtful.svs", model="wary")
    page.goto(f"{service.url}/#/?search=doubtful&offset=0")
    row = page.get_by_role("row").filter(has_text="=doubtful.svs")
    expect(row).to_contain_text("No call")
    expect(row).not_to_contain_text("%")

    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()

    _, only_row = download.value.path().read_text().splitlines()
    assert only_row.startswith('''"'=doubtful.svs","succeeded",""''')
