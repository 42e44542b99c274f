import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.lab import FLAGS, NO_BROWSER, Lab, find_chromium

# Other tests may be running beside these.
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        if (chromium := find_chromium(playwright)) is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(NO_BROWSER)
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as running:
        yield running
