import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from tests.support.servers import Gateway
from tests.web.pages import KEY, CoderPage, launch_chromium


@pytest.fixture(scope="package")
def gateway(english_model, chinese_model, tmp_path_factory):
    """Serve `small_en`, `small_zh`, and `second_en`, which has the code set of the first."""
    second = shutil.copytree(english_model, tmp_path_factory.mktemp("repository") / "second_en")
    models = ("--model", english_model, "--model", chinese_model, "--model", second)
    with Gateway(*models, "--api-keys", f"coder:{KEY}") as gateway:
        yield gateway


# Not session-scoped: Playwright's event loop would conflict with other packages' async tests.
@pytest.fixture(scope="package")
def playwright():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="package")
def browser(playwright):
    return launch_chromium(playwright)


@pytest.fixture
def open_page(browser, gateway):
    """Return a factory of pages, each in its own browser context with the given options."""
    pages = []

    def create_page(key=KEY, **options):
        pages.append(CoderPage(browser.new_context(**options), gateway.http, key))
        pages[-1].load()
        return pages[-1]

    yield create_page
    for each in pages:
        each.page.context.close()
        each.assert_no_faults()


@pytest.fixture(scope="module")
def shared_page(browser, gateway):
    with browser.new_context() as context:
        yield CoderPage(context, gateway.http, KEY)


@pytest.fixture
def coder(shared_page):
    """Reload the module's page, which is several times faster than starting a renderer."""
    shared_page.load()
    yield shared_page
    shared_page.page.unroute_all()
    shared_page.page.evaluate("localStorage.clear()")
    shared_page.assert_no_faults()
