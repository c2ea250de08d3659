"""Chromium, for the pages."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.outside import need_program


@contextmanager
def chromium():
    """Meanwhile this thread has an event loop, so it cannot use pyroute2."""
    need_program("chromium")
    with sync_playwright() as playwright:
        # Chromium's sandbox cannot start as root.
        options = {
            "executable_path": shutil.which("chromium"),
            "chromium_sandbox": os.geteuid() != 0,
        }
        yield playwright.chromium.launch(**options)
