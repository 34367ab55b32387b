"""A page in headless Chromium, which fails its test on any uncaught error."""

import contextlib
import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=60_000)


@contextlib.asynccontextmanager
async def open_page(**options):
    names = ["chromium", "chromium-browser", "google-chrome"]
    executable = next(filter(None, map(shutil.which, names)), None)
    if executable is None:
        pytest.fail("No browser on PATH: run `sudo apt-get install chromium`.", pytrace=False)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=executable, args=FLAGS, chromium_sandbox=os.geteuid() != 0
        )
        page = await browser.new_page(**options)
        page.set_default_timeout(60_000)
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors
