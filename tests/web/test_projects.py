"""Managing projects and tokens, and working in one project of several."""

import pytest
from playwright.sync_api import expect

from tests.web.browsing import serious_axe_findings


@pytest.fixture
def removing_lung(service):
    yield
    for slide in service.http.get("/slides?project=lung").json().get("items", []):
        service.http.delete(f"/slides/{slide['id']}")
    service.http.delete("/tokens/ada")
    service.http.delete("/projects/lung")


def test_a_project_and_its_token_are_made_used_and_revoked(team, service, job, slide_file, removing_lung):
    operator, ada = team
    operator.goto(service.url)
    expect(operator.get_by_role("link", name="drawn.svs").first).to_be_visible()
    expect(operator.get_by_role("banner")).not_to_contain_text("Project")
    operator.get_by_title("Projects and tokens").click()
    operator.get_by_role("button", name="New project").click()
    operator.get_by_label("Name", exact=True).fill("lung")
    operator.keyboard.press("Enter")
    expect(operator.get_by_role("combobox", name="Project")).to_have_value("default")
    operator.get_by_role("button", name="New token").click()
    operator.get_by_label("Name", exact=True).fill("ada")
    operator.keyboard.press("Enter")
    expect(operator.get_by_role("alert")).to_contain_text("Choose which projects")
    operator.get_by_label("Reaches lung").check()
    operator.get_by_role("button", name="Create").click()
    link = operator.get_by_label("Sign-in link").input_value()
    operator.keyboard.press("Escape")
    assert serious_axe_findings(operator) == []

    operator.get_by_role("combobox", name="Project").select_option("lung")
    operator.get_by_role("link", name="Slides").click()
    operator.locator("input[type=file]").set_input_files(slide_file)
    expect(operator.get_by_role("link", name="drawn.svs")).to_have_count(1, timeout=60_000)
    ada.goto(link)
    expect(ada.get_by_role("link", name="drawn.svs")).to_have_count(1, timeout=60_000)
    expect(ada.get_by_role("combobox", name="Project")).to_have_count(0)
    expect(operator.get_by_role("main")).not_to_contain_text("uploaded twice")  # the default project has it

    operator.goto(f"{service.url}/#/slides/{job['slide_id']}")
    operator.wait_for_function("() => Object.values(sessionStorage).includes('\"default\"')")
    operator.goto(f"{service.url}/#/projects")
    expect(operator.get_by_role("combobox", name="Project")).to_have_value("default")
    expect(operator.get_by_role("row").filter(has_text="lung").first).to_contain_text("1 slide")
    operator.get_by_role("button", name="Revoke ada").click()
    operator.get_by_role("button", name="Revoke", exact=True).click()
    expect(ada.get_by_role("button", name="Sign in")).to_be_visible(timeout=60_000)
