"""examples/php/index.php, browsed as a shopper would, while the service is taken away."""

import csv
import html
import json
import os
import re
import signal
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, build_opener

import pytest

from tests.support.processes import Server, eventually, free_port
from tests.support.run import group_of
from tests.support.tools import require, unavailable
from tests.support.up import SAMPLE_SHOPPER, Up
from understudy.commands.common.monitoring import scrape
from understudy.local.sample import write_sample

SHOP = Path(__file__).parents[2] / "examples/php"
NAMES = json.loads((SHOP / "products.json").read_text())


def built_in_server(folder, port, env):
    php = [require("php"), "-d", "display_errors=1", "-S", f"127.0.0.1:{port}", "-t", SHOP]
    yield Server(php, port, folder / "php.log", env)


def fpm_behind_nginx(folder, port, env):
    fpm = next(Path("/usr/sbin").glob("php-fpm*"), None) or unavailable("PHP-FPM is not installed")
    pool = free_port()
    (folder / "fpm.conf").write_text(
        f"[global]\nerror_log = {folder}/fpm-errors.log\n[shop]\nlisten = 127.0.0.1:{pool}\n"
        f"pm = static\npm.max_children = 4\nphp_flag[display_errors] = on\n"
        f"php_value[session.save_path] = {folder}\n"
        + "".join(f"env[{name}] = {value}\n" for name, value in env.items())
    )
    passed = "QUERY_STRING REQUEST_METHOD CONTENT_TYPE CONTENT_LENGTH".split()  # noqa: SIM905
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {} http { access_log off; "
        + "".join(
            f"{k}_temp_path .; " for k in ("client_body", "fastcgi", "proxy", "scgi", "uwsgi")
        )
        + f"server {{ listen 127.0.0.1:{port}; location / {{ fastcgi_pass 127.0.0.1:{pool}; "
        + "".join(f"fastcgi_param {name} ${name.lower()}; " for name in passed)
        + f"fastcgi_param SCRIPT_FILENAME {SHOP}/index.php; }} }} }}"
    )
    yield Server([fpm, "-F", "-R", "-y", folder / "fpm.conf"], pool, folder / "fpm.log")
    nginx = [require("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    yield Server(nginx, port, folder / "nginx.log")


def titles(page):
    return re.findall("<h2>(.*)</h2>", page)


def counted(up, name, **labels):
    samples = scrape(up.printed(r"Metrics +(\S+)"))
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_the_shop_has_the_names_of_the_samples_products(tmp_path):
    with write_sample(tmp_path, time.time()).catalog.open(encoding="utf-8") as file:
        assert {row["product_id"]: row["title"] for row in csv.DictReader(file)} == NAMES


@pytest.mark.slow
@pytest.mark.parametrize("servers", [built_in_server, fpm_behind_nginx])
def test_a_shopper_gets_whole_pages_with_the_model_killed_and_the_gateway_gone(tmp_path, servers):
    port, browser = free_port(), build_opener(HTTPCookieProcessor())

    def visit(query="?", **form):
        body = urlencode(form).encode() if form else None
        response = browser.open(f"http://127.0.0.1:{port}/{query}", body)
        assert not form or response.url != f"http://127.0.0.1:{port}/{query}", "no redirect"
        page = response.read().decode()
        assert page.rstrip().endswith("</footer>") and "Warning" not in page
        return page

    with Up(tmp_path) as up, ExitStack() as running:
        env = {"UNDERSTUDY_URL": up.http, "UNDERSTUDY_TIMEOUT_MS": "20000"}
        for server in servers(tmp_path, port, env):
            running.enter_context(server)
        home = visit()
        assert titles(home)[0] == "Most popular right now"
        link, product, name = re.search(r'href="(\?product=(.*?)&.*?)">(.*?)<', home).groups()
        assert name == NAMES[product]
        assert {"Often bought together", "Similar products"} <= set(
            titles(visit(html.unescape(link)))
        )
        eventually(lambda: counted(up, "understudy_clicked_widgets_total") == 1)
        eventually(lambda: titles(visit())[:2] == ["Recently viewed", "Recommended for you"])
        assert titles(visit("?form", add=product)) == ["Often bought together"]
        eventually(lambda: counted(up, "understudy_events_total", type="cart_add") == 1)
        for _ in range(2):  # Signing in again is no change of person.
            assert "Buy it again" in titles(visit("?form", user=SAMPLE_SHOPPER))
            assert f"<h1>Cart: {name}" in visit("?cart")
        assert "<script>" not in visit("?product=%3Cscript%3E&from=%FF")
        assert titles(visit("?form", user=""))[0] == "Most popular right now"
        assert "Cart: empty" in visit("?cart")

        visit("?form", add=product)
        os.killpg(group_of(up.process, "model serve"), signal.SIGKILL)
        eventually(lambda: titles(visit("?cart")) == ["Customers also bought"])
        up.process.terminate()
        up.process.wait(60)
        for query in ("?", html.unescape(link), "?cart"):
            assert titles(visit(query)) == []
