"""`understudy report`, on a real Prometheus that holds a written history."""

import json
from datetime import UTC, date, datetime

import pytest
from click.testing import CliRunner

from tests.support.models import HttpModel
from tests.support.processes import free_port, understudy
from tests.support.prometheus import PrometheusServer
from understudy.cli import understudy as cli
from understudy.commands.common.monitoring import Prometheus
from understudy.commands.report.facts import facts_of
from understudy.commands.report.served import read_report

DAY, MARCH_2 = 86400, int(datetime(2026, 3, 2, tzinfo=UTC).timestamp())
MODEL = 'requests_total{source="model",'


def run(shop, started, scrapes, instance="a"):
    """One run of a gateway. `scrapes` maps seconds from March 2 to the counters' values."""
    target = f'shop={json.dumps(shop)},instance="{instance}"}}'
    for at, counters in scrapes.items():
        for name, value in (counters | {"start_time_seconds{": MARCH_2 + started}).items():
            yield f"understudy_{name}{target}", MARCH_2 + at, value


def cohort(outcome, widgets, clicked, shopper="signed_in", model="current"):
    labels = f'{{placement="for_you",shopper="{shopper}",model="{model}",outcome="{outcome}",'
    return {f"widgets_total{labels}": widgets, f"clicked_widgets_total{labels}": clicked}


BUSY_DAY = {
    MODEL: 700,
    'requests_total{source="candidate",': 100,
    'requests_total{source="fallback_bestseller",': 5400,
    'fallbacks_total{reason="cold_start",': 5200,
    'fallbacks_total{reason="timeout",': 200,
    'errors_total{cause="events_not_stored",': 3,
    **cohort("personal", 700, 140),
    **cohort("personal", 100, 30, model="candidate"),
    **cohort("cold_start", 200, 10),
    **cohort("unhealthy", 200, 12),
    **cohort("not_asked", 5000, 50, "guest", "none"),
}
HISTORY = [
    *run("restart", 0, {60: {MODEL: 3}, 120: {MODEL: 10}}),
    *run("restart", 130, {180: {MODEL: 25}, 240: {MODEL: 26}}),  # It is never seen to fall.
    *run("restart", 100, {120: {MODEL: 7}}, instance="lived for one scrape"),
    *run("midnight", DAY - 99, {DAY - 90: {MODEL: 4}, DAY - 30: {MODEL: 5}, DAY + 30: {MODEL: 12}}),
    *run("gap", 0, {60: {MODEL: 5}, 2 * DAY + 60: {MODEL: 900}, 2 * DAY + 240: {MODEL: 902}}),
    *run("clicks", 0, {60: {MODEL: 9000} | cohort("personal", 9000, 0)}),
    *run("clicks", DAY, {DAY + 60: BUSY_DAY}),
    *run("no clicks", 0, {60: cohort("personal", 50, 0) | cohort("unhealthy", 50, 0)}),
    *run("late clicks", 0, {60: cohort("personal", 50, 5) | cohort("unhealthy", 1, 2)}),
    *run('a "quoted\\" name', 0, {60: {MODEL: 1}}),
]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with PrometheusServer(tmp_path_factory.mktemp("report"), HISTORY) as server:
        yield server


@pytest.fixture
def report(prometheus):
    def report(shop, *options, text=False):
        arguments = ["report", "--prometheus-url", prometheus.url, f"--label=shop={shop}"]
        arguments += ["--last-day=2026-03-04", "--days=3", *options, *["--json"] * (not text)]
        output = CliRunner().invoke(cli, arguments, catch_exceptions=False).stdout
        return output if text else json.loads(output)

    return report


def by_day(report):
    return [day["served"] and day["served"]["widgets"] for day in report["days"]]


def test_counts_are_exact_across_restarts_and_short_lives(report):
    assert report("restart")["summary"]["by_source"]["model"] == 10 + 26 + 7


def test_midnight_loses_nothing_and_counts_nothing_twice(report):
    assert by_day(report("midnight")) == [5, 7, None]


def test_days_begin_in_the_shop_s_zone(report):
    assert by_day(report("midnight", "--timezone=Asia/Seoul")) == [None, 12, None]


def test_what_was_counted_unwatched_is_given_to_no_day(report):
    found = report("gap")
    assert by_day(found) == [5, None, 2]
    assert found["days"][2]["hours_watched"] == 0.05


def test_no_gateway_is_no_data_rather_than_zero(report):
    found = report("unknown")
    assert (found["summary"], found["click_days"], found["comparisons"]) == (None, None, [])
    assert "no data" in report("unknown", text=True)


def test_a_label_s_value_stays_text(report):
    assert report('a "quoted\\" name')["summary"]["widgets"] == 1


def test_guests_do_not_dilute_the_unhealthy_rate(report):
    assert report("clicks")["days"][1]["served"]["unhealthy_rate"] == 200 / 1200


def test_click_rates_compare_like_with_like_on_the_days_with_clicks(report):
    found = report("clicks")
    signed_in, guests = found["comparisons"]
    assert found["click_days"] == ["2026-03-03", "2026-03-03"]
    assert {name: group["rate"] for name, group in signed_in["groups"].items()} == {
        "model": 0.2,
        "candidate": 0.3,
        "outage_fallback": 0.06,
        "cold_start": 0.05,
        "not_asked": None,
        "no_outage": 0.18,
    }
    assert signed_in["groups"]["candidate"]["interval"] == pytest.approx([0.219, 0.396], abs=1e-3)
    assert (guests["groups"]["not_asked"]["rate"], guests["outage_cost"]) == (0.01, None)


def test_an_outage_s_cost_is_an_interval(report):
    cost = report("clicks")["comparisons"][0]["outage_cost"]
    assert cost["rate_lost"] == pytest.approx(0.12)
    assert cost["interval"] == pytest.approx([0.072, 0.156], abs=1e-3)
    text = report("clicks", text=True)
    assert "-12.0 points (-15.6 to -7.2); 14 to 32 clicks lost" in text
    assert "3 calls of RecordEvents failed" in text


def test_without_click_tracking_there_are_no_rates(report):
    (comparison,) = report("no clicks")["comparisons"]
    nothing = {"widgets": 50, "clicked": None, "rate": None, "interval": None}
    assert (comparison["groups"]["model"], comparison["outage_cost"]) == (nothing, None)
    assert "Click rates: no data" in report("no clicks", text=True)


def test_more_clicks_than_widgets_is_no_rate(report):
    (comparison,) = report("late clicks")["comparisons"]
    assert (comparison["groups"]["outage_fallback"]["rate"], comparison["outage_cost"]) == (
        None,
        None,
    )


def facts(prometheus, shop):
    found = read_report(Prometheus(prometheus.url), {"shop": shop}, None, date(2026, 3, 4), 3, UTC)
    return "\n".join(fact.text for fact in facts_of(found, []))


@pytest.mark.parametrize(
    ("shop", "sentence"),
    [
        (
            "clicks",
            "Of those, 9,800 (64.5%) were personal answers and 5,400 (35.5%) were fallbacks.",
        ),
        ("clicks", "On the worst day, 2026-03-03, 16.7% of the widgets that needed the model fell"),
        ("clicks", "Of all widgets, 200 (1.3%) fell back with the reason timeout."),
        ("clicks", "signed-in shoppers fell back in an outage, and 6.0% of them were clicked"),
        ("clicks", "12.0 points lower in outages than otherwise, a gap of 14 to 32 clicks. Clicks"),
        ("no clicks", "No click was recorded"),
        ("unknown", "No counts of widgets or clicks are available."),
    ],
)
def test_each_figure_is_worded_with_its_subject(prometheus, shop, sentence):
    assert sentence in facts(prometheus, shop)


@pytest.mark.parametrize(
    ("extra", "status", "message"),
    [
        ({"warnings": ["remote_read: refused"]}, 1, "counts would be wrong: remote_read: refused"),
        ({"isPartial": True}, 1, "its answer is partial"),
        ({"warnings": [], "infos": ["a remark"], "isPartial": False}, 0, "no data"),
    ],
)
def test_a_partial_answer_is_not_passed_off_as_whole(extra, status, message):
    with HttpModel() as server:
        body = json.dumps({"status": "success", "data": {"result": []}} | extra).encode()
        server._server.RequestHandlerClass.do_GET = lambda handler: handler.send(200, body)
        done = understudy("report", "--prometheus-url", server.url, check=False)
    assert done.returncode == status
    assert message in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("login", "options", "header"),
    [("sre:p%40ss@", [], "Basic c3JlOnBAc3M="), ("", ["--prometheus-token=t0"], "Bearer t0")],
)
def test_credentials_are_sent(login, options, header):
    with HttpModel() as server:
        seen = []

        def answer(handler):
            seen.append(handler.headers["authorization"])
            handler.send(200, b'{"data": {"result": []}}')

        server._server.RequestHandlerClass.do_GET = answer
        url = server.url.replace("//", f"//{login}")
        CliRunner().invoke(cli, ["report", "--prometheus-url", url, "--days=1", *options])
    assert seen == [header]


@pytest.mark.parametrize(
    ("url", "option", "message"),
    [
        ("http://sre:hunter2@127.0.0.1:{}", "--days=1", "refused"),
        ("http://127.0.0.1:{}", "--prometheus-token=hunter2\nx", "malformed"),
        ("sre:hunter2@127.0.0.1:{}", "--days=1", "begins with http://"),
        ("http://127.0.0.1:{}", "--label=a}", "namespace=shop"),
        ("http://127.0.0.1:{}", "--timezone=Mars", "not a zone"),
    ],
)
def test_a_mistake_is_named_without_the_secret(url, option, message):
    done = understudy("report", "--prometheus-url", url.format(free_port()), option, check=False)
    assert done.returncode != 0
    assert message in done.stderr
    assert "hunter2" not in done.stderr
