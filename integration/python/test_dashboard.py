"""The dashboard in Chromium, against the two servers that TestDashboardInABrowser starts.

The tests share the servers' histories, and run in this order.
"""

import os
import re
import signal

import pytest
from playwright.sync_api import Page, expect
from test_dashboard_fixtures import (
    HOLD,
    URL,
    button,
    chat,
    model_row,
    panel,
    rows,
    send,
    sign_in,
    tab_to,
)

pytest_plugins = ["test_dashboard_fixtures"]

KEYED_URL = os.environ["TACHO_TEST_KEYED_URL"]
# The name of a model.
MARKUP = os.environ["TACHO_TEST_MARKUP"]


def test_an_idle_server_and_then_one_request_through_its_phases(page: Page) -> None:
    page.goto(URL)
    live, box = panel(page, "Live"), panel(page, "Try a prompt")
    expect(live).to_contain_text("Nothing is running.")
    expect(panel(page, "Recent requests")).to_contain_text("No requests yet.")
    for name in "Throughput", "First token", "Cache share":
        expect(panel(page, name).locator(".reading")).to_have_text("– no requests")

    expect(page.get_by_label("Model to ask")).to_contain_text("gauged")
    HOLD.touch()
    send(page, "one two three four")
    expect(live).to_contain_text("waiting for the model")
    expect(live).to_contain_text("0 running, 1 waiting")
    expect(model_row(page, "gauged")).to_contain_text("loading")
    HOLD.unlink()
    expect(box.get_by_role("status")).to_have_text("Done")

    HOLD.touch()
    send(page, "SLOW b c d e f g h")
    expect(live.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "50")
    expect(live.get_by_role("row").last).to_contain_text(re.compile("Prefill.*4 of 8"))
    expect(box.get_by_role("status")).to_have_text("Reading the prompt, 50%")
    HOLD.unlink()
    expect(live).to_contain_text("Nothing is running.")

    expect(panel(page, "Requests").locator(".reading")).to_have_text("2 ended")
    expect(panel(page, "Cache share")).to_contain_text("25% of prompt tokens")
    expect(panel(page, "Cache share")).to_contain_text("3 of 12 reused")
    expect(panel(page, "Throughput")).to_contain_text("14 tokens")
    expect(panel(page, "First token")).to_contain_text(re.compile(r"\d m?s median"))
    for name in "Requests", "Throughput", "First token", "Cache share":
        bars = panel(page, name).locator(".bars").first
        expect(bars).to_have_attribute("d", re.compile(r"^M(58|59)\."))

    chat("this engine counts no hits", "plain")
    expect(panel(page, "Cache share")).to_contain_text("3 of 12 reused, 5 more unknown")
    expect(panel(page, "Cache share")).to_contain_text("25% of prompt tokens")

    # The first request spent most of its time on the load, and the others follow it.
    rows(page).last.click()
    steps = page.locator("#recent .waterfall li")
    expect(steps).to_contain_text(["Load", "Prefill", "Decode"])
    load = steps.locator("i.load").bounding_box()
    track = steps.locator(".phases").first.bounding_box()
    assert load and track and load["x"] == pytest.approx(track["x"], abs=1)
    record = page.request.get(URL + "/v1/requests").json()["data"][-1]
    share = record["load_ms"] / record["duration_ms"]
    assert load["width"] / track["width"] == pytest.approx(share, abs=0.01)


def test_a_prompt_streams_stops_and_fails(page: Page) -> None:
    page.goto(URL)
    box, answer = panel(page, "Try a prompt"), page.locator("#answer")
    send(page, "<think> pondering </think> <script>alert(1)</script>", MARKUP)
    expect(box.get_by_role("status")).to_have_text("Done")
    expect(page.locator("#reasoning .reply")).to_have_text("pondering")
    expect(answer).to_have_text("<script>alert(1)</script>")
    expect(box).to_contain_text("Reused 1 of 4 tokens (25%) from RAM.")
    expect(box).to_contain_text("Accepted 3 of 4 tokens (75%): 3 from the MTP head.")
    expect(box).to_contain_text("Drafting saved about")
    expect(box.get_by_role("listitem").last).to_contain_text(re.compile("s5 tokens"))
    expect(rows(page).first).to_contain_text(MARKUP)
    expect(page.locator("main img, main script")).to_have_count(0)

    HOLD.touch()
    send(page, "so far WAIT never", MARKUP)
    expect(answer).to_have_text("so far")
    expect(page.locator("#reasoning")).to_be_hidden()
    expect(panel(page, "Live").get_by_role("row").last).to_contain_text("Decode")
    button(page, "Stop").click()
    expect(box.get_by_role("status")).to_have_text("Stopped")
    expect(box.get_by_role("listitem").last).to_contain_text("2 tokens")
    expect(rows(page).first).to_contain_text("cancelled")

    expect(panel(page, "Live")).to_contain_text("Nothing is running.")
    send(page, "again WAIT never")
    expect(answer).to_have_text("again")
    button(page, "Cancel").click()
    expect(box.get_by_role("status")).to_have_text("Cancelled")

    send(page, "half FAIL", "plain")
    expect(box.get_by_role("alert")).to_contain_text("the beads fell off")
    expect(answer).to_have_text("half")


def test_explanations_and_unknown_figures(page: Page) -> None:
    text = " ".join(f"word{n}" for n in range(400))
    chat("Monday " + text)
    changed, blind = chat("Tuesday " + text), chat("hello", "plain")
    page.goto(URL)
    details = page.locator("#recent .details")

    page.get_by_label("Request id").fill(f" {changed} ")
    expect(rows(page)).to_have_count(1)
    rows(page).click()
    expect(details).to_contain_text("differs from an earlier one at messages[0].")
    expect(details).to_contain_text(re.compile(r"\d+ tokens had to be computed again"))
    expect(details).to_contain_text(changed)

    page.get_by_label("Request id").fill(blind)
    expect(rows(page)).to_contain_text("plain")
    expect(rows(page).get_by_role("cell").nth(3)).to_have_accessible_name("unknown")
    rows(page).click()
    expect(details).to_contain_text("How much was reused is unknown.")
    expect(details).to_contain_text("None were checked.")


def test_filters_pages_and_windows(page: Page) -> None:
    for words in range(1, 15):
        chat("word " * words, MARKUP)
    page.goto(URL)
    prompts = rows(page).locator("td:nth-child(3)")
    page.get_by_label("Show model").select_option(MARKUP)
    expect(panel(page, "Requests").locator(".reading")).to_have_text("16 ended")
    expect(prompts).to_have_text([str(n) for n in range(14, 2, -1)])
    expect(button(page, "Newer")).to_be_disabled()
    button(page, "Older").click()
    expect(prompts).to_have_text(["2", "1", "4", "4"])
    expect(button(page, "Older")).to_be_disabled()
    button(page, "Newer").click()
    expect(prompts.first).to_have_text("14")

    page.get_by_label("Outcome").select_option("cancelled")
    expect(rows(page)).to_contain_text(["cancelled"])
    expect(rows(page)).to_have_count(1)
    page.get_by_label("Outcome").select_option("crashed")
    expect(panel(page, "Recent requests")).to_contain_text("No request matches")

    with page.expect_response(re.compile("stats.*step=43200")) as month:
        page.get_by_label("30 d").check()
    assert month.value.ok
    start = panel(page, "Requests").locator(".times span").first
    expect(start).to_have_text(re.compile(r"^[A-Z][a-z]+ \d+$"))


def test_models_load_and_unload(page: Page, refusals: None) -> None:
    page.goto(URL)
    memory = page.get_by_role("meter", name="RAM")
    expect(model_row(page, "gauged")).to_contain_text("250 MB RAM")
    expect(memory).to_have_attribute("aria-valuetext", re.compile("MB of 1.0 GB"))
    before = int(memory.get_attribute("aria-valuenow") or "")
    button(page, f"Unload {MARKUP}").click()
    expect(memory).to_have_attribute("aria-valuenow", str(before - 25))

    HOLD.touch()
    button(page, f"Load {MARKUP}").click()
    expect(model_row(page, MARKUP).locator(".state")).to_have_text("loading")
    expect(button(page, f"Load {MARKUP}")).to_be_disabled()
    HOLD.unlink()
    expect(button(page, f"Unload {MARKUP}")).to_be_focused()

    button(page, "Load broken").click()
    expect(model_row(page, "broken")).to_contain_text("process ended unexpectedly")


def test_keyboard_alone_and_polling_that_keeps_out_of_the_way(page: Page) -> None:
    page.goto(URL)
    expect(rows(page)).to_have_count(12)
    chart = page.get_by_role("slider", name="Requests over time")
    tab_to(page, chart)
    page.keyboard.press("Home")
    expect(chart).to_have_attribute("aria-valuetext", re.compile(": 0 ended"))
    expect(panel(page, "Requests").locator(".reading")).to_have_text("0 ended")

    # The last row is the one that a new request would push out.
    toggle = rows(page).last.get_by_role("button")
    tab_to(page, toggle)
    page.keyboard.press("Enter")
    chat("new " * 77)
    for _ in range(2):
        page.wait_for_event("response", lambda r: "/v1/requests?" in r.url)
    expect(panel(page, "Recent requests")).to_contain_text("Paused")
    expect(toggle).to_be_focused()
    expect(toggle).to_have_attribute("aria-expanded", "true")
    page.keyboard.press("Space")

    tab_to(page, button(page, "Unload plain"))
    tab_to(page, page.get_by_role("textbox", name="Prompt"))
    expect(rows(page).first.get_by_role("cell").nth(2)).to_have_text("77")
    HOLD.touch()
    page.keyboard.type("typed WAIT")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#answer")).to_have_text("typed")
    page.keyboard.press("Escape")
    expect(panel(page, "Try a prompt").get_by_role("status")).to_have_text("Stopped")


def test_a_hidden_tab_asks_nothing(page: Page) -> None:
    page.clock.install()
    page.goto(URL)
    expect(page.get_by_label("Model to ask")).to_contain_text("gauged")
    # A headless tab is never hidden, so the page is only told that it is.
    set_hidden = """hidden => {
        Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
        const fetch = window.fetch;
        window.calls = 0;
        window.fetch = (...args) => (window.calls++, fetch(...args));
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(set_hidden, True)
    page.clock.run_for(120_000)
    assert page.evaluate("calls") == 0
    page.evaluate(set_hidden, False)
    assert page.evaluate("calls") > 0


def test_a_phone_in_light_and_dark(page: Page, phone: None) -> None:
    page.goto(URL)
    expect(rows(page)).to_have_count(12)
    rows(page).first.click()
    HOLD.touch()
    send(page, "unbroken" * 40 + " WAIT", MARKUP)
    expect(panel(page, "Live")).to_contain_text("Decode")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 247)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 22)")


def test_keys(page: Page, refusals: None) -> None:
    chat("mine", url=KEYED_URL, key="team-secret")
    page.goto(KEYED_URL)
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("does not accept that key")
    expect(panel(page, "Models")).to_be_hidden()

    sign_in(page, " clé secrète ")
    expect(button(page, "Load plain")).to_be_visible()
    send(page, "hello", "plain")
    expect(rows(page).first).to_contain_text("boss")
    page.get_by_label("Show key").select_option("<b>team</b>")
    expect(rows(page).locator(".who")).to_have_text(["gauged<b>team</b>"])

    button(page, "Forget key").click()
    sign_in(page, "team-secret")
    models = panel(page, "Models")
    expect(models.get_by_role("heading", level=3)).to_have_text(["gauged"])
    expect(models.get_by_role("button")).to_have_count(0)
    expect(models.get_by_role("meter")).to_have_count(0)
    expect(rows(page).locator(".who")).to_have_text(["gauged<b>team</b>"])


def test_a_server_that_is_gone(page: Page, refusals: None) -> None:
    page.goto(KEYED_URL)
    sign_in(page, "team-secret")
    expect(rows(page)).to_have_count(1)
    page.context.set_offline(True)
    expect(page.locator("#connection")).to_have_text("Not connected")
    chat("meanwhile", url=KEYED_URL, key="team-secret")
    page.context.set_offline(False)
    expect(rows(page)).to_have_count(2)
    expect(page.locator("#trouble")).to_be_hidden()

    os.kill(int(os.environ["TACHO_TEST_KEYED_PID"]), signal.SIGTERM)
    expect(page.locator("#trouble")).to_contain_text("The server does not answer.")
    expect(panel(page, "Live")).to_contain_text("Unknown until the server answers.")
    expect(rows(page)).to_have_count(2)
    send(page, "anyone?")
    expect(page.locator("#try [role=status]")).to_have_text("Connection lost")
