"""Headless Chromium, for tests and benchmarks of the report."""

import re
import shutil
from contextlib import contextmanager

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
PATIENCE = 120_000  # ms; only there to end a test that has failed


@contextmanager
def launched(**options):
    """One page for everything, since each further window costs seconds."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET) as browser,
    ):
        page = browser.new_page(reduced_motion="reduce", **options)
        page.set_default_timeout(PATIENCE)
        yield page


@contextmanager
def opened(page, address, until="body[data-ready]"):
    """Once it is drawn. It fails on a console error, a dialog, or a request for anything else."""
    faults = []
    own = re.split("[?#]", address)[0]
    listeners = {
        "request": lambda asked: asked.url.startswith((own, "data:")) or faults.append(asked.url),
        "console": lambda line: line.type in ("error", "warning") and faults.append(line.text),
        "pageerror": lambda error: faults.append(error.stack),
        "dialog": lambda dialog: (faults.append(dialog.message), dialog.dismiss()),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    try:
        page.goto(address, wait_until="commit")
        page.wait_for_selector(f"{until}, #trouble:not([hidden])")
        yield page
        assert not faults, faults
        assert page.locator("#trouble").text_content() == ""
    finally:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
        page.goto("about:blank")
