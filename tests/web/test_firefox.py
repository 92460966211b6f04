"""The main journey in Debian's Firefox, through Selenium: Playwright needs its own build of Firefox."""

import shutil

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.drawing import draw_tissue, write_svs

NOTE_ERRORS = """() => {
    window.errors = [];
    addEventListener("error", (event) => errors.push(event.message));
    addEventListener("unhandledrejection", (event) => errors.push(String(event.reason)));
    addEventListener("securitypolicyviolation", (event) => errors.push(event.violatedDirective));
}"""
# The canvas as a PNG, once something is drawn on it.
PAINTED = """const canvas = document.querySelector(arguments[0]);
const pixels = canvas?.width && canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
return pixels && pixels.some(Boolean) && canvas.toDataURL();"""
TISSUE = ".openseadragon-canvas:not(.navigator *) canvas:not(.overlay)"


@pytest.fixture
def firefox(tmp_path):
    browser, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (browser and driver):
        pytest.skip(
            "needs Firefox and geckodriver: apt-get install firefox-esr, and conda-forge's geckodriver"
        )
    options = webdriver.FirefoxOptions()
    options.binary_location = browser
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)  # so that it reaches nothing but the service
    options.set_preference("browser.download.folderList", 2)  # the folder below
    options.set_preference("browser.download.dir", str(tmp_path / "downloads"))
    # With the driver's path given, Selenium downloads nothing and sends no statistics.
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as firefox:
        firefox.set_window_size(1440, 900)
        yield firefox


def test_a_slide_goes_from_upload_to_a_download_in_firefox(firefox, service, tmp_path):
    wait = WebDriverWait(firefox, 60, 0.1, [StaleElementReferenceException]).until

    def find(selector):
        return wait(
            lambda _: firefox.find_element(By.XPATH if selector[0] == "/" else By.CSS_SELECTOR, selector)
        )

    def painted(selector):
        return firefox.execute_script(PAINTED, selector)

    firefox.get(service.sign_in_link)
    firefox.execute_script(f"({NOTE_ERRORS})()")
    slide = write_svs(tmp_path / "firefox.svs", draw_tissue(seed=11, lesion=(320, 256, 256, 192)))
    find("input[type=file]").send_keys(str(slide))
    find("input[type=search]").send_keys("firefox")
    find("//tr[contains(., '%')]//a[contains(., 'firefox.svs')]").click()
    wait(lambda _: painted(TISSUE))
    probability = wait(lambda _: painted(".overlay"))
    find(".thumbnails li")

    find("//label[input[@aria-label='Attention: branch 2']]").click()
    wait(lambda _: painted(".overlay") not in (False, probability))
    find("button[aria-label='Zoom in']").click()
    wait(lambda _: "box=" in firefox.current_url)
    find("//button[contains(., 'Download')]").click()
    find("//a[contains(., 'Picture of this layer')]").click()
    picture = tmp_path / "downloads/firefox-tiny-attention_2.png"
    wait(lambda _: picture.exists() and picture.read_bytes().startswith(b"\x89PNG"))

    find("//label[contains(., 'Branches')]").click()
    find("//*[self::h2 or self::h3][contains(., 'Branch 3')]")
    firefox.back()
    assert find("input[type=search]").get_attribute("value") == "firefox"
    find("button[aria-label^='Sign out']").click()
    find("input[type=password]")
    assert firefox.execute_script("return errors") == []
