"""The dashboard among several keys, through outages and on a phone.

TestDashboardUnderStrain starts the two servers. The tests share their histories, and run in this order.
"""

import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
from playwright.sync_api import Locator, Page, Route, expect
from test_dashboard_fixtures import (
    HOLD,
    URL,
    button,
    chat,
    panel,
    rows,
    send,
    sign_in,
)

pytest_plugins = ["test_dashboard_fixtures"]

# It has the first release's rows, an upstream, and keys whose secrets are their names.
SHARED_URL = os.environ["TACHO_TEST_SHARED_URL"]

Later = Callable[..., Future[str]]


@pytest.fixture
def later() -> Iterator[Later]:
    """Starts a chat on the shared server, and does not wait for it."""
    with ThreadPoolExecutor() as threads:
        yield lambda text, key, model="gauged": threads.submit(
            chat, text, model, SHARED_URL, key
        )
        HOLD.unlink(missing_ok=True)


def open_shared(page: Page, key: str = "root", query: str = "") -> None:
    page.goto(SHARED_URL + query)
    sign_in(page, key)
    expect(page.locator("#connection")).to_have_text("Connected")


def live_rows(page: Page) -> Locator:
    return page.locator("#live tbody tr")


def phases(within: Locator) -> Locator:
    """The names of a waterfall's lines."""
    return within.locator(".waterfall li > :first-child")


def test_the_first_releases_rows_have_times_keys_and_a_plain_queue(
    page: Page, refusals: None
) -> None:
    open_shared(page)
    expect(rows(page)).to_have_count(5)
    expect(rows(page).last.get_by_role("button")).to_have_text(
        re.compile(r"^Dec 2\d, \d\d:\d\d$")
    )
    # Neither key has a request in the window.
    expect(panel(page, "Requests").locator(".reading")).to_have_text("0 ended")
    page.get_by_label("Show key").select_option("ann")
    expect(rows(page)).to_have_count(2)
    rows(page).last.click()
    details = page.locator("#recent .details")
    expect(phases(details)).to_have_text(["Load", "Queue", "Prefill", "Decode"])
    expect(details.locator(".number")).to_contain_text(["675 ms", "1.0 ms"])

    page.get_by_label("Show key").select_option("bob")
    expect(rows(page).first).to_contain_text("The server's log has the reason")


def test_the_url_keeps_the_filters_and_the_window(page: Page, refusals: None) -> None:
    open_shared(page)
    chosen = {"Show model": "smol", "Show key": "bob", "Outcome": "context_length"}
    for label, value in chosen.items():
        page.get_by_label(label).select_option(value)
    page.get_by_label("7 d").check()
    page.get_by_label("Request id").fill("01a2b1d3027c72aa9f6ed2f20f33a946")
    page.reload()
    expect(rows(page)).to_have_count(1)
    for label, value in chosen.items():
        expect(page.get_by_label(label)).to_have_value(value)
    expect(page.get_by_label("7 d")).to_be_checked()
    expect(page.get_by_label("Request id")).not_to_be_empty()

    # A link may be mistaken, or ask for more than its reader's key may see.
    button(page, "Forget key").click()
    expect(page).to_have_url(SHARED_URL + "/")
    open_shared(page, "ann", "?key=bob&window=7&outcome=fine")
    expect(page.get_by_label("1 h")).to_be_checked()
    expect(panel(page, "Recent requests")).to_contain_text("only an admin key may")
    page.get_by_label("Show key").select_option("")
    expect(rows(page)).to_have_count(2)


def test_a_refusal_does_not_stop_the_page(page: Page, refusals: None) -> None:
    def refuse(route: Route) -> None:
        route.fulfill(status=403, json={"error": {"message": "not from this Host"}})

    page.goto(URL)
    expect(button(page, "Load plain")).to_be_visible()
    page.route("**/admin/models", refuse)
    expect(button(page, "Load plain")).to_be_hidden()
    page.route("**/v1/**", refuse)
    expect(page.locator("#trouble")).to_contain_text("from this Host")
    page.unroute_all()
    expect(page.locator("#connection")).to_have_text("Connected")
    expect(page.locator("#trouble")).to_be_hidden()
    expect(button(page, "Load plain")).to_be_visible()


def test_no_message_outlives_an_outage(page: Page, refusals: None) -> None:
    chat("load it", "plain")
    page.goto(URL)
    expect(page.get_by_label("Model to ask")).to_contain_text("gauged")
    page.context.set_offline(True)
    button(page, "Unload plain").click()
    send(page, "anyone?")
    expect(page.locator("#trouble")).to_contain_text("The server does not answer.")
    page.context.set_offline(False)
    expect(page.locator("#connection")).to_have_text("Connected")
    expect(page.locator("main")).not_to_contain_text("does not answer")


def test_a_paused_list_counts_what_is_new_and_resumes(page: Page) -> None:
    chat("old")
    page.goto(URL)
    rows(page).first.click()
    notice = panel(page, "Recent requests").get_by_role("status")
    expect(notice).to_have_text("Paused, 0 new")
    # More than a page holds.
    for _ in range(15):
        chat("new " * 55)
    expect(notice).to_have_text("Paused, 15 new")
    button(page, "Resume").click()
    expect(rows(page).locator("td:nth-child(3)")).to_have_text(["55"] * 12)
    expect(notice).to_be_hidden()
    expect(button(page, "Older")).to_be_enabled()


def test_a_double_click_on_send_sends_once(page: Page) -> None:
    page.goto(URL)
    page.get_by_label("Model to ask").select_option("gauged")
    page.get_by_role("textbox", name="Prompt").fill("still WAIT going")
    HOLD.touch()
    button(page, "Send").dblclick()
    expect(live_rows(page)).to_contain_text(["Decode"])
    expect(live_rows(page)).to_have_count(1)
    HOLD.unlink()
    expect(page.locator("#answer")).to_have_text("still WAIT going")


def test_a_stopped_reply_shows_its_load(page: Page) -> None:
    chat("load it")
    page.goto(URL)
    button(page, "Unload gauged").click()
    expect(button(page, "Load gauged")).to_be_enabled()
    send(page, "so far STALL never")
    expect(page.locator("#answer")).to_have_text("so far")
    button(page, "Stop").click()
    load = page.locator("#try .waterfall li").filter(has_text="Load")
    expect(load.locator(".number")).to_have_text(re.compile(r"^[1-9].* m?s$"))


def test_a_phone_marks_a_cache_miss(page: Page, phone: None) -> None:
    text = " ".join(f"item{n}" for n in range(400))
    chat("March " + text)
    chat("April " + text)
    page.goto(URL)
    expect(rows(page).first.get_by_text("cache miss")).to_be_visible()


def test_a_finger_reads_a_chart(page: Page, phone: None) -> None:
    chat("now")
    page.goto(URL)
    # A finger lands beside the last bar, and its reading stays once it has lifted.
    gauge = panel(page, "Requests")
    whole = gauge.locator(".times span").last
    expect(whole).to_have_text("now")
    box = gauge.locator(".chart").bounding_box()
    assert box
    page.touchscreen.tap(box["x"] + box["width"] - 9, box["y"] + 20)
    expect(gauge.locator(".times")).to_contain_text(" to ")
    expect(gauge.locator(".reading")).to_have_text(re.compile(r"^[1-9]\d* ended"))
    assert gauge.locator(".chart").bounding_box() == box
    page.get_by_role("heading", name="Tacho").tap()
    expect(whole).to_have_text("now")


def test_a_phone_has_the_answer_in_sight(page: Page, phone: None) -> None:
    page.goto(URL)
    page.get_by_label("Model to ask").select_option("gauged")
    page.get_by_role("textbox", name="Prompt").fill("here it is " * 25)
    expect(rows(page)).to_have_count(12)
    button(page, "Send").evaluate("send => send.scrollIntoView({block: 'end'})")
    button(page, "Send").tap()
    expect(page.locator("#answer")).to_have_text("here it is " * 25)
    expect(page.locator("#answer")).to_be_in_viewport(ratio=1)


def test_a_phone_has_an_outage_in_sight(
    page: Page, phone: None, refusals: None
) -> None:
    page.goto(URL)
    button(page, "Send").scroll_into_view_if_needed()
    page.context.set_offline(True)
    expect(page.locator("#trouble")).to_be_in_viewport(ratio=1)


def test_a_cancelled_prefill_has_one_size(page: Page) -> None:
    page.goto(URL)
    HOLD.touch()
    send(page, "SLOW " + "word " * 39)
    expect(live_rows(page)).to_contain_text(["20 of 40"])
    button(page, "Stop").click()
    rows(page).first.filter(has_text="cancelled").click()
    for place in page.locator("#recent .details"), page.locator("#try"):
        expect(place).to_contain_text("stopped at 20 of 40")
        expect(place).to_contain_text("Reused 10 of 40 tokens")


def test_a_failure_says_why_and_the_chart_leads_to_it(
    page: Page, refusals: None
) -> None:
    chat("word " * 1231, url=SHARED_URL, key="ann")
    chat("fine", url=SHARED_URL, key="ann")
    open_shared(page)
    expect(rows(page)).to_have_count(7)
    button(page, "1 failed").click()
    expect(page).to_have_url(re.compile("outcome=failed"))
    expect(rows(page).locator(".tag.bad")).to_have_text(
        ["context_length", "invalid", "context_length"]
    )
    expect(rows(page).first).to_contain_text("1,231 tokens, and the limit is 1,000")
    expect(rows(page).first.get_by_text("ann", exact=True)).to_be_visible()


def test_each_wait_has_a_line_within_its_phase(page: Page) -> None:
    request = chat("CROWDED b c d")
    explain = page.request.get(f"{URL}/v1/requests/{request}").json()["explain"]
    page.goto(f"{URL}/?request={request}")
    rows(page).click()
    details = page.locator("#recent .details")
    expect(details.locator(".verdict")).to_have_text(explain["summary"])
    expect(phases(details)).to_contain_text(
        [
            "Prepare",
            "Busy",
            "Prefix",
            "Restore",
            "Prefill",
            "Others",
            "Decode",
            "Others",
            "Preempted",
        ]
    )
    expect(phases(details).filter(has_text="Queue")).to_have_count(0)
    expect(details.locator(".part .number")).to_have_text(["5.0 ms", "15 ms", "15 ms"])
    expect(details).to_contain_text("3.0 requests in a step")
    expect(details).to_contain_text("50% of the memory's measured 20.0 GB/s")

    decode = details.locator(".phase i.decode").bounding_box()
    part = details.locator(".part i").last.bounding_box()
    assert decode and part
    assert (
        decode["x"]
        < part["x"]
        < part["x"] + part["width"]
        < decode["x"] + decode["width"]
    )


def test_a_swap_a_limit_and_an_admin_who_cancels(
    page: Page, later: Later, refusals: None
) -> None:
    open_shared(page)
    stalled = later("so far STALL", "bob")
    expect(live_rows(page)).to_contain_text([re.compile("Decode.*bob.*low")])
    chat("one too many", url=SHARED_URL, key="bob")
    page.get_by_label("Outcome").select_option("rate_limited")
    expect(rows(page)).to_contain_text([re.compile("bob.*low.*rate_limited")])
    page.get_by_label("Outcome").select_option("")

    waiting = later("next STALL", "ann", "other")
    expect(live_rows(page).last).to_contain_text(re.compile("Swap.*waiting for room"))
    expect(panel(page, "Live")).to_contain_text("1 running, 1 waiting")
    # The next request does not move up under the pointer.
    live_rows(page).first.get_by_role("button", name="Cancel").click()
    expect(live_rows(page)).to_contain_text(["Ended", "Decode"])
    page.mouse.down()
    page.mouse.up()
    page.mouse.move(0, 0)
    expect(live_rows(page)).to_have_text([re.compile("Decode.*ann")])
    expect(rows(page).filter(has_text="cancelled")).to_contain_text(["bob"])
    assert stalled.result() and not waiting.done()

    # A key that is no admin cancels its own.
    button(page, "Forget key").click()
    sign_in(page, "ann")
    button(page, "Cancel").click()
    rows(page).filter(has_text="cancelled").click()
    details = page.locator("#recent .details")
    expect(details).to_contain_text(waiting.result())
    expect(phases(details)).to_contain_text(["Swap", "Load", "Prefill"])


def test_a_finger_confirms_what_it_cancels(
    page: Page, phone: None, later: Later, refusals: None
) -> None:
    later("load it", "root").result()
    open_shared(page)
    HOLD.touch()
    first = later("soon WAIT over", "root")
    expect(live_rows(page)).to_contain_text(["Decode"])
    second = later("so far STALL", "ann")
    expect(live_rows(page)).to_contain_text(["Decode", "Decode"])
    live_rows(page).first.get_by_role("button", name="Cancel").tap()
    # That was the wrong one.
    live_rows(page).last.get_by_role("button", name="Cancel").tap()
    expect(live_rows(page).get_by_role("button")).to_have_text(["Cancel", "Confirm"])
    HOLD.unlink()
    expect(live_rows(page)).to_contain_text(["Ended", "Decode"])
    expect(live_rows(page).last).to_contain_text("no token for")
    button(page, "Confirm").tap()
    for request, outcome in (first, "ok"), (second, "cancelled"):
        page.get_by_label("Outcome").select_option(outcome)
        page.get_by_label("Request id").fill(request.result())
        expect(rows(page)).to_have_count(1)
    expect(live_rows(page)).to_have_count(0)


def test_phases_that_overlap_are_drawn_so(page: Page) -> None:
    request = chat("a b")
    listed = page.request.get(f"{URL}/v1/requests?id={request}").json()
    row = listed["data"][0]
    row["duration_ms"] = 1000
    row["timings"] |= {"queue_ms": 0, "prompt_ms": 900, "predicted_ms": 800}
    page.route("**/v1/requests?*", lambda route: route.fulfill(json=listed))
    page.goto(URL)
    rows(page).click()
    prefill, decode = (
        page.locator(f"#recent .waterfall i.{name}").bounding_box()
        for name in ("prefill", "decode")
    )
    assert prefill and decode
    assert decode["x"] - prefill["x"] == pytest.approx(prefill["width"] * 2 / 9, abs=2)


def test_an_upstream_decodes_and_has_a_first_token(
    page: Page, later: Later, refusals: None
) -> None:
    chat("load it")
    open_shared(page, query="?model=remote")
    HOLD.touch()
    later("so far WAIT and more", "ann", "remote")
    expect(live_rows(page)).to_contain_text(["Decode"])
    HOLD.unlink()
    expect(rows(page).get_by_role("cell").nth(5)).to_have_text(re.compile(r"\d m?s"))
