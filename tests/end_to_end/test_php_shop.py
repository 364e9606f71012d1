"""examples/php/index.php, browsed as a shopper would, while the service is taken away."""

import html
import os
import re
import signal
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, build_opener, urlopen

from tests.support.processes import Server, eventually, free_port
from tests.support.tools import require
from tests.support.up import SAMPLE_SHOPPER, Up

SHOP = Path(__file__).parents[2] / "examples/php"


def titles(page):
    return re.findall("<h2>(.*)</h2>", page)


def clicks(up):
    with urlopen(up.printed(r"Metrics +(\S+)")) as metrics:
        counts = re.findall(
            r"^understudy_clicked_widgets_total.* (.*)", metrics.read().decode(), re.M
        )
    return sum(map(float, counts))


def test_a_shopper_gets_whole_pages_with_the_model_killed_and_the_gateway_gone(tmp_path):
    port, browser = free_port(), build_opener(HTTPCookieProcessor())

    def visit(query="?", **form):
        body = urlencode(form).encode() if form else None
        page = browser.open(f"http://127.0.0.1:{port}/{query}", body).read().decode()
        assert page.rstrip().endswith("</footer>") and "Warning" not in page
        return page

    php = [require("php"), "-d", "display_errors=1", "-S", f"127.0.0.1:{port}", "-t", SHOP]
    with Up(tmp_path) as up:
        env = {"UNDERSTUDY_URL": up.http, "UNDERSTUDY_TIMEOUT_MS": "20000"}
        with Server(php, port, tmp_path / "php.log", env):
            home = visit()
            assert titles(home)[0] == "Most popular right now"
            link, product = re.search(r'href="(\?product=.*?)">(.*?)<', home).groups()
            assert titles(visit(html.unescape(link))) == [
                "Often bought together",
                "Similar products",
            ]
            assert clicks(up) == 1
            eventually(lambda: titles(visit())[:2] == ["Recently viewed", "Recommended for you"])
            assert "Buy it again" in titles(visit(user=SAMPLE_SHOPPER))
            assert titles(visit("?cart", add=product)) == ["Often bought together"]
            eventually(lambda: f">{product}<" not in visit())
            assert "<script>" not in visit("?product=%3Cscript%3E&from=%FF")

            os.killpg(int(up.printed(r"kill -s STOP -- -(\d+)")), signal.SIGKILL)
            eventually(lambda: titles(visit("?cart")) == ["Customers also bought"])
            up.process.terminate()
            up.process.wait(60)
            assert [titles(visit(query)) for query in ("?", html.unescape(link), "?cart")] == [
                []
            ] * 3
