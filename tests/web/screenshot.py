"""`python -m tests.web.screenshot` takes the manual's screenshot, with the default model."""

from pathlib import Path

from playwright.sync_api import sync_playwright
from tests.support.servers import Gateway
from tests.web.pages import CoderPage, launch_chromium

SCREENSHOT_PATH = Path(__file__).parents[2] / "docs" / "images" / "web-page.png"

if __name__ == "__main__":
    with Gateway() as gateway, sync_playwright() as playwright:
        context = launch_chromium(playwright).new_context(viewport={"width": 1360, "height": 880})
        coder = CoderPage(context, gateway.http, key=None)
        coder.load()
        coder.wait_for_result(coder["#examples >> text=Discharge summary"].click)
        coder.press("a", "a", "a", "k", "k", "k")
        coder.page.mouse.move(0, 0)
        coder.page.screenshot(path=SCREENSHOT_PATH)
