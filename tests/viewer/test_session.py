import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.viewer.browsing import serious_axe_findings, sign_in, slide_link, wait_until_drawn


@pytest.fixture
def refusals(console_errors):
    """Chromium logs each 401 as an error, and a visitor who is not signed in causes one."""
    yield
    console_errors[:] = [error for error in console_errors if "401" not in error]


def paste_token(page, text):
    page.get_by_label("Token").fill(text)
    page.get_by_role("button", name="Sign in").click()


def test_the_sign_in_link_leaves_no_token_in_the_address(visitor, service):
    visitor.goto(service.sign_in_link)
    expect(visitor.get_by_role("heading", name="Drop slides")).to_be_visible()
    assert service.token not in visitor.url


def test_a_sign_in_link_can_name_a_slide_to_open(visitor, service, job):
    visitor.goto(f"{service.sign_in_link}&slide={job['slide_id']}")
    expect(visitor.get_by_role("heading", level=1)).to_have_text("drawn.svs")
    assert service.token not in visitor.url


def test_a_shared_link_opens_after_a_token_is_pasted(visitor, refusals, service, job):
    visitor.goto(slide_link(service, job, layer="label"))
    paste_token(visitor, f" {service.token} ")
    expect(visitor.get_by_role("radio", name="Tile labels")).to_be_checked()


def test_a_wrong_token_is_refused_in_words(visitor, refusals, service):
    visitor.goto(service.url)
    paste_token(visitor, "not-the-token")
    expect(visitor.get_by_role("alert")).to_contain_text("token")
    assert serious_axe_findings(visitor) == []


def test_signing_out_lasts(page, refusals, service):
    page.goto(service.url)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()


def test_a_read_only_token_sees_no_control_that_writes(visitor, service, data_dir, job, monkeypatch):
    monkeypatch.setenv("MILSCOPE_DATA_DIR", str(data_dir))
    command = [sys.executable, "-m", "milscope_cli", "token", "--name", "reader", "--read-only"]
    sign_in(visitor.context, service, subprocess.check_output(command, text=True).strip())
    visitor.goto(service.url)
    expect(visitor.get_by_text("reader · read-only")).to_be_visible()
    link = visitor.locator(f"a[href$='{job['slide_id']}']")
    expect(link).to_be_visible()
    assert visitor.locator("input[type=file], tbody button").count() == 0

    link.click()
    wait_until_drawn(visitor)
    assert visitor.get_by_role("button", name="Analyse again").count() == 0
