"""`understudy init` on files, and the jobs that then run from its settings file."""

import os
import pty
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

import tests
from tests.support.init import init
from tests.support.processes import UNDERSTUDY
from understudy.commands.init.sources import source_settings
from understudy_models.errors import UserError
from understudy_models.sources.address import Address, DatabaseServer
from understudy_models.tables.inputs import Inputs

SETTINGS = Path("understudy.toml")
CASES = Path(tests.__file__).parent / "models" / "cases"
FIRST_STEPS = {
    name: (words[2:], case["steps"][0]["exit"])
    for name, case in tomllib.loads((CASES / "cases.toml").read_text(encoding="utf-8")).items()
    if (words := shlex.split(case["steps"][0]["run"]))[:2] == ["bestsellers", "refresh"]
}
ORDERS = """order_id,customer_id,sku,ordered_at,status
1,a,MUG,2026-03-14,paid
2,b,MUG,2026-03-14,paid
3,c,TEE,2026-03-14,paid
4,d,HAT,2026-03-14,cancelled
"""
PRODUCTS = "sku,title,stock,Shop id\nMUG,Blue mug,1,p-1\nTEE,Red tee,2,p-2\nHAT,Hat,3,p-3\n"
PRODUCTS += "".join(f"X{n},Unsold,1,p-{n}\n" for n in range(4, 60))  # So that ids look like ids.
GERMAN = ORDERS.replace("paid", "versandbereit").replace("cancelled", "Stornierung")


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("orders.csv").write_text(ORDERS)
    Path("products.csv").write_text(PRODUCTS)


def choose(*lines):
    """Answers in the file, as its comments say to."""
    text = SETTINGS.read_text()
    for line in lines:
        assert f"# {line}" in text, text
        text = text.replace(f"# {line}", line)
    SETTINGS.write_text(text)


def test_it_shows_names_and_writes_a_file_that_works_from_any_folder(commands, monkeypatch):
    result = init("orders.csv", "--catalog", "products.csv", "--timezone", "Europe/London")
    assert result.exit_code == 0, result.output
    assert "1  MUG  Blue mug  2 buyers" in result.output
    assert tomllib.loads(SETTINGS.read_text())["timezone"] == "Europe/London"
    settings = SETTINGS.absolute()
    monkeypatch.chdir("/")
    assert commands.refresh("--config", settings)["product_ids"] == ["MUG", "TEE"]


def test_an_existing_file_is_left_alone():
    SETTINGS.write_text("port = 1\n")
    result = init("orders.csv")
    assert (result.exit_code, SETTINGS.read_text()) == (1, "port = 1\n")
    assert "--out" in result.output


def test_the_settings_of_another_shop_are_not_read():
    SETTINGS.write_text('query = "SELECT 1"\n')
    assert init("orders.csv", "--out", "other.toml").exit_code == 0


def test_unreadable_input_writes_nothing():
    assert init("missing.csv").exit_code == 1
    assert not SETTINGS.exists()


def test_a_suggestion_is_not_applied_until_it_is_chosen_in_the_file(commands):
    Path("orders.csv").write_text(GERMAN)
    assert init("orders.csv").exit_code == 1
    suggested = [line for line in SETTINGS.read_text().splitlines() if "(suggested)" in line]
    assert "versandbereit" in suggested[0] and "is a sale" in suggested[0]
    assert "Stornierung" in suggested[1] and "undoes" in suggested[1]
    with pytest.raises(UserError, match="Stornierung"):
        commands.refresh()
    choose(*(line.strip().removeprefix("# ") for line in suggested))
    assert commands.refresh()["product_ids"] == ["MUG", "TEE"]


def test_a_missing_column_is_chosen_in_the_file(commands):
    Path("orders.csv").write_text("Ware,ordered_at\nMUG,2026-03-14\n")
    assert init("orders.csv").exit_code == 1
    choose('"product_id=Ware"')
    assert commands.refresh()["product_ids"] == ["MUG"]


def test_any_header_survives_in_the_file(commands):
    header = "a \"b\" \\ '''\x7f # 상품"
    quoted = '"' + header.replace('"', '""') + '"'
    Path("orders.csv").write_text(ORDERS.replace("sku", quoted))
    assert init("orders.csv", "--column", f"product_id={header}").exit_code == 0
    assert commands.refresh()["product_ids"] == ["MUG", "TEE"]


@pytest.mark.parametrize(
    ("file", "later", "named"),
    [
        ("orders.csv", "\n".join(line.rpartition(",")[0] for line in ORDERS.split()), "status"),
        ("orders.csv", ORDERS.replace("cancelled", "zurück"), "zurück"),
        ("products.csv", "sku,title\nMUG,Blue mug\nTEE,Red tee\n", "stock"),
    ],
    ids=["a column vanishes", "a status appears", "a catalogue column vanishes"],
)
def test_a_later_change_stops_the_job(file, later, named, commands):
    assert init("orders.csv", "--catalog", "products.csv").exit_code == 0
    Path(file).write_text(later)
    with pytest.raises(UserError, match=named):
        commands.refresh()


def test_a_column_that_was_constant_is_asked_about_once_it_varies(commands):
    header, *rows = ORDERS.split()
    Path("orders.csv").write_text("\n".join([f"{header},Sperre", *(f"{row},0" for row in rows)]))
    assert init("orders.csv").exit_code == 0
    with Path("orders.csv").open("a") as orders:
        orders.write("\n5,e,HAT,2026-03-14,paid,1")
    with pytest.raises(UserError, match="Sperre"):
        commands.refresh()


def test_ids_that_are_not_the_storefronts_are_an_open_question(commands):
    result = init(
        "orders.csv", "--catalog", "products.csv", "--product-id", "p-1", "--user-id", "7"
    )
    assert result.exit_code == 1
    assert "no product is served as 'p-1'" in result.output
    assert "no buyer has the storefront's user_id" in result.output
    choose('serve_column = "Shop id"')
    assert commands.refresh()["product_ids"] == ["p-1", "p-2"]


def test_a_role_is_suggested_for_an_unused_column_and_not_applied():
    Path("products.csv").write_text("sku,title,Hauptkategorie\nMUG,Mug,Haus\nTEE,Tee,Haus\n")
    result = init("orders.csv", "--catalog", "products.csv")
    assert result.exit_code == 0
    assert "--catalog-column category=Hauptkategorie" in result.output
    assert "Hauptkategorie" not in SETTINGS.read_text()


def test_a_catalogue_of_other_products_is_reported():
    Path("products.csv").write_text("sku,title\nX,Other\n")
    result = init("orders.csv", "--catalog", "products.csv")
    assert result.exit_code == 1
    assert "MUG" in result.output


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://re%40der:s3%2Fcr%40t@db:5433,[::1]/my%20shop?sslmode=require",
        "mysql://db/shop?user=reader&password=s3%2Fcr%40t",
        "postgresql://reader:s3%2Fcr%40t@%2Frun%2Fpostgresql/shop",
    ],
)
def test_a_password_moves_to_one_private_file(address, tmp_path):
    settings = source_settings(Inputs(addresses=(address,), catalog=address), tmp_path)
    assert "cr%40t" not in str(settings) and "cr@t" not in str(settings)
    [file] = tmp_path.glob("*.password")
    assert file.stat().st_mode & 0o777 == 0o600
    given, written = (DatabaseServer.at(Address.of(a)) for a in (address, settings["catalog"]))
    assert written == given


@pytest.mark.slow
def test_at_a_terminal_it_asks(commands):
    Path("orders.csv").write_text(GERMAN)
    keyboard, terminal = pty.openpty()
    # Both suggestions, the storefront's ids, and then the column that holds its product ids.
    os.write(keyboard, b"\n\np-1\na\n2\n")
    command = [*UNDERSTUDY, "init", "orders.csv", "--catalog", "products.csv"]
    subprocess.run(command, stdin=terminal, stdout=terminal, check=True, timeout=30)
    os.close(keyboard)
    os.close(terminal)
    assert commands.refresh()["product_ids"] == ["p-1", "p-2"]


@pytest.mark.slow
@pytest.mark.parametrize("name", FIRST_STEPS)
def test_the_file_changes_no_result_and_answers_no_question(name, commands, monkeypatch):
    monkeypatch.chdir(shutil.copytree(CASES / name, Path(name).absolute()))
    words, status = FIRST_STEPS[name]
    at = words.index("--as-of")
    as_of, words = words[at + 1], words[:at] + words[at + 2 :]

    def outcome(*arguments):
        try:
            return commands.refresh(*arguments, as_of=as_of)["buyers"]
        except UserError as error:
            return str(error).partition("\n")[0]

    result = init(*words, "--out", "written.toml")
    if not Path("written.toml").exists():
        assert status == result.exit_code == 1
    else:
        assert outcome("--config", "written.toml", "--store", "a") == outcome(*words)
