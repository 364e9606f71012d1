import json
from urllib.request import Request, urlopen

import pytest

from tests.support.processes import eventually
from tests.support.run import Run


@pytest.mark.slow
def test_the_search_marks_what_is_sold_out_or_blocked_in_the_settings_file(tmp_path):
    catalog = tmp_path / "catalog.csv"
    run = Run(tmp_path, f'catalog = "{catalog}"\nblocked = ["banned"]', "--train-minutes", 0)
    sold = {line.split(",")[2] for line in run.orders.read_text().splitlines()[1:]}
    rows = [f"{product},{product},Home,5" for product in sold]
    rows += ["banned,Zither,Home,5", "gone,Zither,Home,0", "fine,Zither,Home,5"]
    catalog.write_text("\n".join(["product_id,title,category,stock", *rows]))
    with run, run.console() as url:

        def marks():
            question = Request(f"{url}search", b'{"search": "zither"}', {"Origin": url.rstrip("/")})
            with urlopen(question) as answer:
                return {product["id"]: product["unavailable"] for product in json.load(answer)}

        eventually(marks, 120)
        assert marks() == {"banned": "Blocked", "gone": "Sold out or unpublished", "fine": ""}
