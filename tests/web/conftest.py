"""One service and one browser for all the viewer's tests."""

from contextlib import ExitStack, closing

import pytest

from milscope.catalog.database import Catalog
from milscope.catalog.tokens import Tokens
from milscope.settings import Settings
from milscope.storage.data_folder import DataFolder
from milscope.storage.model_store import ModelStore
from tests.drawing import draw_tissue, write_svs
from tests.running_service import running_service
from tests.tiny_encoder import cache_tiny_encoder
from tests.tiny_model import save_tiny_model
from tests.web.browsing import AXE, ROOT, WINDOW, chromium, find_chromium, sign_in, slow_down

MODELS = {
    "tiny": {},
    "wary": {"no_call": True},
    "gated-only": {"targetedmil": False, "classes": ("benign", "atypical", "in situ", "A/B & <i>")},
    "multi-head-only": {"targetedmil": False, "attention": "multihead", "branches": 1},
    "targetedmil-only": {"branches": 0},
    "survival": {"task": "survival", "targetedmil": False},
}


# Not for the whole session: Playwright holds the thread's event loop, which other tests need.
@pytest.fixture(scope="package")
def browser():
    if not find_chromium():
        pytest.skip("needs Chromium: apt-get install chromium")
    if not (AXE.exists() and (ROOT / "service/milscope_service/static/index.html").exists()):
        pytest.skip("needs the viewer to be built: cd web && npm ci && npm run build")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("viewer-data")


@pytest.fixture(scope="package")
def service(browser, data_dir, tiny_encoder, tmp_path_factory):
    for name, options in MODELS.items():
        save_tiny_model(data_dir, tiny_encoder, name, **options)
    ModelStore(DataFolder(data_dir)).choose_default("tiny")
    cache_tiny_encoder(hub_cache := tmp_path_factory.mktemp("hub"))
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:  # for the service alone
            patch.setenv("HF_HUB_CACHE", str(hub_cache))
            patch.setenv("HF_HUB_OFFLINE", "1")
            service = stack.enter_context(running_service(data_dir))
        yield service


@pytest.fixture(scope="package")
def slide_file(tmp_path_factory):
    pixels = draw_tissue(lesion=(320, 256, 256, 192))
    return write_svs(tmp_path_factory.mktemp("slides") / "drawn.svs", pixels)


@pytest.fixture(scope="package")
def job(service, slide_file):
    return service.analyse(slide_file)


@pytest.fixture
def console_errors():
    """What the page has logged as errors. A test that causes one on purpose clears the list."""
    return []


@pytest.fixture
def visitor(browser, service, console_errors):
    """A page that is not signed in. Its test fails on a console error or a request to another host."""
    context = browser.new_context(viewport=WINDOW, reduced_motion="reduce")
    context.set_default_timeout(60_000)
    requested = []
    context.on("request", lambda request: requested.append(request.url))
    context.on("console", lambda message: message.type == "error" and console_errors.append(message.text))
    context.on("weberror", lambda error: console_errors.append(str(error.error)))
    yield context.new_page()
    context.close()
    assert console_errors == []
    assert [url for url in requested if not url.startswith(f"{service.url}/")] == []


@pytest.fixture
def page(visitor, service):
    sign_in(visitor.context, service)
    return visitor


@pytest.fixture
def team(page, browser, service, console_errors):
    """The pages of two users, each 400 ms from the service. Requests may fail, and scripts may not."""
    context = browser.new_context(viewport=WINDOW, reduced_motion="reduce")
    context.set_default_timeout(60_000)
    context.on("weberror", lambda error: console_errors.append(str(error.error)))
    settings = Settings(data_dir=service.data_dir)
    with closing(Catalog(settings)) as catalog, Tokens(catalog, settings).temporary("Dr Okafor") as token:
        sign_in(context, service, token)
        yield slow_down(page), slow_down(context.new_page())
        context.close()
    console_errors[:] = [error for error in console_errors if "failed to load" not in error.lower()]
