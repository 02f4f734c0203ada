"""Fixtures and helpers for driving the dashboard in Chromium."""

import json
import os
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

URL = os.environ["TACHO_TEST_URL"]
# The model "gauged" blocks its loads and its WAITs while this file exists.
HOLD = Path(os.environ["TACHO_TEST_HOLD"])

PATIENCE_MS = 90_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=os.environ["TACHO_TEST_CHROMIUM"]
        )


@pytest.fixture
def page(browser: Browser, request: pytest.FixtureRequest) -> Iterator[Page]:
    """Fails a test that logs an error, opens a dialog or calls another origin."""
    if "phone" in request.fixturenames:
        page = browser.new_page(
            viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True
        )
    else:
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
    page.set_default_timeout(PATIENCE_MS)
    errors: list[str] = []
    urls: list[str] = []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("dialog", lambda dialog: errors.append(dialog.message))
    page.on("request", lambda sent: urls.append(sent.url))
    yield page
    HOLD.unlink(missing_ok=True)
    origin = page.url.partition("?")[0]
    page.close()
    if "refusals" in request.fixturenames:
        errors = [e for e in errors if not e.startswith("Failed to load resource")]
    assert errors == []
    assert [url for url in urls if not url.startswith(origin)] == []


@pytest.fixture
def refusals() -> None:
    """Excuses the lines that Chromium itself logs for calls that fail."""


@pytest.fixture
def phone() -> None:
    """Makes the page a phone's, with touch."""


def chat(text: str, model: str = "gauged", url: str = URL, key: str = "") -> str:
    """Returns the request's id."""
    body = {"model": model, "messages": [{"role": "user", "content": text}]}
    request = urllib.request.Request(
        url + "/v1/chat/completions", json.dumps(body).encode(), {"X-Api-Key": key}
    )
    try:
        with urllib.request.urlopen(
            request, timeout=2 * PATIENCE_MS / 1000
        ) as response:
            return str(response.headers["X-Request-Id"])
    except urllib.error.HTTPError as error:
        return str(error.headers["X-Request-Id"])


def panel(page: Page, name: str) -> Locator:
    return page.get_by_role("region", name=name, exact=True)


def button(page: Page, name: str) -> Locator:
    return page.get_by_role("button", name=name, exact=True)


def rows(page: Page) -> Locator:
    return page.locator("#recent .summary")


def model_row(page: Page, name: str) -> Locator:
    heading = page.get_by_role("heading", name=name, exact=True)
    return panel(page, "Models").get_by_role("listitem").filter(has=heading)


def send(page: Page, text: str, model: str = "gauged") -> None:
    page.get_by_label("Model to ask").select_option(model)
    page.get_by_role("textbox", name="Prompt").fill(text)
    button(page, "Send").click()


def sign_in(page: Page, secret: str) -> None:
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type(secret)
    with page.expect_event("load"):
        page.keyboard.press("Enter")


def tab_to(page: Page, target: Locator) -> None:
    expect(target).to_be_visible()
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"Tab never reaches {target}")
