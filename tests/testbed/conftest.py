import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.outside import need_program


@pytest.fixture(scope="module")
def browser():
    need_program("chromium")
    with sync_playwright() as playwright:
        # Chromium's sandbox cannot start as root.
        options = {
            "executable_path": shutil.which("chromium"),
            "chromium_sandbox": os.geteuid() != 0,
        }
        yield playwright.chromium.launch(**options)
