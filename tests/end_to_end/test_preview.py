import json
import os
import re
import signal
from http.client import HTTPConnection
from urllib.parse import urljoin, urlsplit

import pytest

from tests.support.processes import eventually, free_port, understudy
from tests.support.run import Run, group_of
from tests.support.shop import SHOPPER
from tests.support.tools import require, unavailable
from tests.support.up import Up, write_old_export

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=\"document.title='ran'\"> & <b>mug</b> {}"
REGULAR = "customer-1@shop.example"
PHONE = {"width": 390, "height": 844}
OFFLINE = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    folder = tmp_path_factory.mktemp("preview")
    with Up(folder, *write_old_export(folder / "orders.csv", MARKUP.format)) as up:
        yield up


def ask(up, path, body=b"{}", method="POST", **headers):
    host = urlsplit(up.preview).netloc
    headers = {"Host": host, "Origin": f"http://{host}"} | headers
    connection = HTTPConnection(host, timeout=30)
    connection.request(method, path, body, {k: v for k, v in headers.items() if v is not None})
    with connection.getresponse() as response:
        return response.status, response.read(), response.headers


def state(up):
    return json.loads(ask(up, "/state")[1])


@pytest.fixture(scope="module")
def playwright():
    api = pytest.importorskip("playwright.sync_api")
    api.expect.set_options(timeout=30_000)
    return api


@pytest.fixture(scope="module")
def browser(playwright):
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=require("chromium"), args=OFFLINE.split())


@pytest.fixture
def page(browser, up):
    """Every test also shows that the page raises no error and loads nothing from elsewhere."""
    page, errors, urls = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: urls.append(request.url))
    page.goto(up.preview)
    page.wait_for_selector("#for_you")
    yield page
    page.close()
    assert not errors
    assert all(url.startswith(up.preview) for url in urls)


def test_a_shopper_and_a_language_can_be_picked(playwright, page):
    expect, widget = playwright.expect, page.locator("#for_you")
    expect(widget).to_contain_text("Recommended for you")
    expect(widget).to_contain_text("reco_model_v1")
    page.select_option("#shopper", label="A guest")
    expect(widget).to_contain_text(
        re.compile("Bestsellers.*fallback_bestseller.*cold_start.*stale")
    )
    expect(page.locator("#events")).to_contain_text("fallback_started cold_start")
    page.select_option("#shopper", label="Another id…")
    page.fill("#user", REGULAR)
    page.select_option("#locale", "ko")
    expect(widget).to_contain_text("당신을 위한 추천")
    expect(page.locator("#events")).to_contain_text("run_completed reco_model_v1")


def test_korean_is_drawn_with_a_font_that_has_its_glyphs(playwright, page):
    page.select_option("#locale", "ko")
    playwright.expect(page.locator("#for_you h2")).to_have_text("당신을 위한 추천")
    drawings = page.evaluate(
        """() => [..."당신을"].map((letter) => {
            const pen = document.createElement("canvas").getContext("2d");
            pen.font = getComputedStyle(document.querySelector("#for_you h2")).font;
            pen.fillText(letter, 5, 30);
            return pen.canvas.toDataURL();
        })"""
    )
    if len(set(drawings)) < 3:  # Missing glyphs are all the same box.
        unavailable("no font with Korean glyphs is installed")


def test_a_product_is_found_opened_and_remembered_as_viewed(playwright, page):
    expect = playwright.expect
    page.select_option("#shopper", label="A guest")
    page.fill("#search", "old-17")
    page.click("#found .card")
    expect(page.locator("#viewing")).to_contain_text("(OLD-17)")
    expect(page.locator("#related")).to_contain_text("Often bought together")
    expect(page.locator("#similar")).to_be_visible()
    page.click("#related .card")
    expect(page.locator("#viewing")).not_to_contain_text("(OLD-17)")
    page.click("#home")
    expect(page.locator("#recently_viewed")).to_contain_text("OLD-17")


def test_a_guests_home_page_begins_with_the_top_bestseller(playwright, page, up):
    page.select_option("#shopper", label="A guest")
    leader = up.client.recommend().product_ids[0]
    playwright.expect(page.locator("#for_you .card").first).to_have_attribute("value", leader)
    playwright.expect(page.locator("#for_you")).to_contain_text("knows too little")
    assert page.text_content("#viewing") == ""


def test_enter_opens_the_first_product_found_and_back_returns(playwright, page):
    expect = playwright.expect
    for product in ("OLD-17", "OLD-18"):
        page.fill("#search", product)
        page.press("#search", "Enter")
        expect(page.locator("#viewing")).to_contain_text(f"({product})")
    expect(page.locator("#also_viewed")).to_be_visible()
    page.go_back()
    expect(page.locator("#viewing")).to_contain_text("(OLD-17)")
    page.go_back()
    expect(page.locator("#buy_again")).to_be_visible()


def test_a_search_marks_what_is_blocked_and_home_closes_it(playwright, page, up):
    understudy("block", "OLD-33", "--redis-url", up.redis_url)
    page.fill("#search", "OLD-33")
    playwright.expect(page.locator("#found")).to_contain_text("Blocked")
    understudy("unblock", "OLD-33", "--redis-url", up.redis_url)
    page.click("#home")
    playwright.expect(page.locator("#found")).to_be_hidden()


def test_the_second_click_of_a_double_click_opens_nothing(playwright, page):
    opened = []
    page.on("request", lambda request: request.url.endswith("/view") and opened.append(request))
    card = page.locator("#for_you .card").first
    product = card.get_attribute("value")
    card.dblclick(delay=150)
    playwright.expect(page.locator("#viewing")).to_contain_text(f"({product})")
    assert len(opened) == 1


def test_focus_stays_on_its_product_when_the_widgets_change(playwright, page, up):
    first, second = (page.locator("#for_you .card").nth(n).get_attribute("value") for n in (0, 1))
    page.locator("#for_you .card").nth(1).focus()
    understudy("block", first, "--redis-url", up.redis_url)
    playwright.expect(page.locator(f"#for_you [value={first}]")).to_have_count(0)
    playwright.expect(page.locator(f"#for_you [value={second}]")).to_be_focused()
    understudy("unblock", first, "--redis-url", up.redis_url)


def test_a_frozen_gateway_is_not_shown_as_a_cold_start(playwright, browser, up):
    page, gateway = browser.new_page(), group_of(up.process, "serve")
    page.goto(up.preview)
    page.wait_for_selector("#for_you")
    os.killpg(gateway, signal.SIGSTOP)
    try:
        playwright.expect(page.locator("#problem")).to_contain_text("gateway does not answer")
        assert page.locator("#widgets .card").count() == 0
    finally:
        os.killpg(gateway, signal.SIGCONT)
    playwright.expect(page.locator("#for_you")).to_be_visible()
    page.close()


def test_the_console_shows_shelves_status_and_history_and_counts_nothing(
    playwright, browser, tmp_path
):
    expect, page = playwright.expect, browser.new_page()
    with Run(tmp_path, 'token = "sesame"') as run:
        run.wait_for_model()
        run.command("switch", "off")
        before = run.metric("understudy_widgets_total")
        with run.console() as url:
            page.goto(url)
            page.select_option("#shopper", label="Another id…")
            page.fill("#user", SHOPPER)
            expect(page.locator("#for_you")).to_contain_text("The model is switched off")
            expect(page.locator("#findings")).to_contain_text("understudy switch on")
            expect(page.locator("#history")).to_contain_text("publish model reco_model_v1")
            expect(page.locator("#history")).to_contain_text("publish lists")
            expect(page.locator("#controls")).to_be_hidden()
            page.click("#for_you .card")
            expect(page.locator("#related")).to_be_visible()
            origin = {"Origin": f"http://{urlsplit(url).netloc}"}
            statuses = [
                page.request.post(urljoin(url, path), headers=origin).status
                for path in ("page", "/page", "/wrong/page", "view", "kill")
            ]
            assert statuses == [200, 403, 403, 405, 405]
        assert run.metric("understudy_widgets_total") == before
        assert run.metric("understudy_events_total") == 0
        refused = run.command("console", "--token", "wrong", check=False)
        assert refused.returncode == 1 and "UNAUTHENTICATED" in refused.stderr
    page.close()


def test_the_lists_and_a_promotion_are_shown(playwright, page, up):
    page.click("#lists")
    understudy(
        "promote",
        "OLD-5",
        "--position",
        2,
        "--placement",
        "bestsellers",
        "--redis-url",
        up.redis_url,
    )
    second = page.locator("#bestsellers .card").nth(1)
    playwright.expect(second).to_contain_text(re.compile("Promoted.*OLD-5$"))
    understudy("unpromote", "OLD-5", "--redis-url", up.redis_url)
    playwright.expect(second).not_to_contain_text("Promoted")


def test_a_reload_keeps_the_shopper_and_the_language(playwright, page):
    page.select_option("#shopper", label="Another id…")
    page.fill("#user", f" {REGULAR.upper()}")
    page.select_option("#locale", "de")
    page.reload()
    playwright.expect(page.locator("#for_you")).to_contain_text("Für Sie empfohlen")
    assert page.input_value("#user") == f" {REGULAR.upper()}"


def test_no_shopper_can_be_chosen_until_the_shops_own_are_listed(playwright, page):
    held = []
    page.route("**/shoppers", lambda route: held.append(route))
    page.reload()
    eventually(lambda: page.is_disabled("#shopper") and held)
    held[0].continue_()
    playwright.expect(page.locator("#shopper")).to_be_enabled()


def test_a_selected_request_id_stays_while_the_page_is_asked_for_again(page):
    page.click("#events code")
    selected = page.evaluate("getSelection().toString()")
    page.mouse.move(0, 0)
    for _ in range(3):
        page.wait_for_event("response", lambda response: response.url.endswith("/page"))
    assert len(selected) > 20 and page.evaluate("getSelection().toString()") == selected


def test_the_legend_counts_what_the_chart_shows_and_not_all_time(page, up):
    page.uncheck("#crowd")
    for _ in range(300):
        up.client.recommend(user_id="a-stranger")
    page.reload()
    page.wait_for_selector("#count-healthy:text-matches('^[0-9]+$')")
    assert int(page.text_content("#count-healthy")) < 300


def test_on_a_phone_a_widget_and_the_buttons_are_in_view_together(playwright, page):
    page.set_viewport_size(PHONE)
    for selector in ("#for_you .card", "#kill"):
        playwright.expect(page.locator(selector).first).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_the_page_says_when_up_is_gone_and_takes_up_the_next_shop(playwright, browser, tmp_path):
    expect, port = playwright.expect, free_port()
    page = browser.new_page(viewport=PHONE)
    export = tmp_path / "orders.csv"
    write_old_export(export, lambda n: f"Name {n}")
    lines = re.sub(r"customer-(\d+)@shop.example", r"\1.0", export.read_text()).splitlines()
    notes = [f"note{n},,OLD-{n},mailout,2011-10-01 00:00:00" for n in range(60)]
    export.write_text("\n".join([lines[0], *notes, *lines[1:]]))
    with Up(tmp_path, export, "--column", "customer_id=Who", "--preview-port", port) as first:
        page.goto(first.preview)
        page.select_option("#shopper", label="Another id…")
        page.fill("#user", "17.0")
        expect(page.locator("#for_you")).to_contain_text(re.compile("Recommended for you.*Name"))
        assert "mailout" not in page.text_content("#widgets")
        page.mouse.wheel(0, 2000)
        first.process.send_signal(signal.SIGSTOP)
        try:
            expect(page.locator("#model")).to_have_text("gone")
            expect(page.locator("#problem")).to_be_in_viewport()
            assert page.locator("#widgets .card, #controls button:enabled").count() == 0
        finally:
            first.process.send_signal(signal.SIGCONT)
        expect(page.locator("#for_you")).to_be_visible()
    expect(page.locator("#model")).to_have_text("gone")
    with Up(tmp_path, "--preview-port", port):
        expect(page.locator("#shopper")).to_have_value(re.compile(r"[a-z]+-\d{3}"))
        expect(page.locator("#problem")).to_be_hidden()
    page.close()


def test_product_names_are_text(page):
    assert page.locator(".name").first.text_content().startswith(MARKUP.format(""))
    assert page.locator("main img, .name b").count() == 0
    assert page.title() == "Understudy preview"


@pytest.mark.parametrize(("button", "result"), [("freeze", "frozen"), ("kill", "stopped")])
def test_the_buttons_break_and_restore_the_real_model(playwright, page, up, button, result):
    expect, widget = playwright.expect, page.locator("#for_you")
    page.click(f"#{button}")
    expect(page.locator("#model")).to_have_text(result)
    expect(widget).to_contain_text("fallback_bestseller")
    expect(page.locator("#rate")).to_have_text("100%")
    expect(page.locator("#chart .failed").first).to_be_visible()
    assert up.client.recommend(user_id=REGULAR).source == "fallback_bestseller"
    assert state(up)["model"] == result  # Nothing has restarted it meanwhile.
    page.click("#restore")
    expect(widget).to_contain_text("Recommended for you")


def test_the_counts_are_the_gateways_own(up):
    up.until(lambda answer: not answer.fallback_reason, user_id=REGULAR)
    readings = [None]
    eventually(lambda: readings.append(state(up)["counts"]) or readings[-5:] == readings[-1:] * 5)
    before = readings[-1]
    for user_id in (REGULAR, REGULAR, "a-stranger"):
        up.client.recommend(user_id=user_id)
    after = state(up)["counts"]
    assert {kind: after[kind] - before[kind] for kind in after} == {
        "model": 2,
        "healthy": 1,
        "failed": 0,
    }


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://shop.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Origin": None},
        {"Host": "localhost.shop.example", "Origin": "http://localhost.shop.example"},
    ],
    ids=str,
)
def test_no_other_origin_may_command_or_read(up, headers):
    assert ask(up, "/kill", **headers)[0] == 403
    assert ask(up, "/shoppers", **headers)[0] == 403
    assert state(up)["model"] == "running"


def test_get_serves_only_the_pages_files_under_its_own_name(up):
    status, _, headers = ask(up, "/", None, "GET")
    assert status == 200
    assert headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert ask(up, "/", None, "GET", Host="shop.example")[0] == 403
    assert {ask(up, path, None, "GET")[0] for path in ("/kill", "/../web.py")} == {404}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"{", "truncated"),
        (b'{"user_id": 5}', "user_id"),
        (b'{"user_id": "%s"}' % (b"u" * 300), "at most 256 bytes"),
        (b" " * 5000, "at most 4096 bytes"),
    ],
    ids=["cut short", "wrong type", "long id", "oversized"],
)
def test_a_bad_question_is_told_why(up, body, words):
    status, reply, _ = ask(up, "/page", body)
    assert status == 400
    assert words in json.loads(reply)["error"]
