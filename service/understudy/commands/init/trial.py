"""Reads the shop's data without publishing, to show its top ten products and to check that its ids
match those that the storefront sends.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from understudy_models.catalog.assortment import Assortment
from understudy_models.catalog.reading.reader import catalog_file, note_catalog
from understudy_models.catalog.table import Catalog
from understudy_models.orders.reader import Orders
from understudy_models.rankings.bestsellers import buyers, week_before
from understudy_models.tables.engine import duck_engine
from understudy_models.tables.inputs import DAY, Inputs
from understudy_models.tables.questions import Answer, Question
from understudy_models.tables.read_summary import FilesRead, ReadSummary

_SHOWN = 10


@dataclass(frozen=True)
class StorefrontIds:
    """A product id and a user id as the storefront sends them. Each is None if the user has not
    been asked yet, and empty if the user skipped the question.
    """

    product: str | None
    user: str | None


@dataclass(frozen=True)
class Trial:
    inputs: Inputs
    summary: ReadSummary
    assortment: Assortment | None
    week_end: float
    buyers: dict[str, int]  # The number of buyers of each product on sale, highest first.
    titles: dict[str, str]  # Each sold product's title in the orders.
    customers: set[str]

    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        """Ranks the last week that has orders, so that an old export can be checked too."""
        file = catalog_file(inputs, None)
        catalog = Catalog.refreshed(file, None) if file else None
        assortment = catalog.assortment() if catalog else None
        with duck_engine() as engine:
            orders = Orders(engine, inputs, titles=True)
            end = orders.latest() or time.time()
            read = orders.read_sales(week_before(end, inputs.zone), end, assortment, history_from=0)
            summary, ranked = read.summary, buyers(read.sales)
            titles = engine.rows(f"SELECT product, max(title) FROM {read.history} GROUP BY 1")
            buyer_rows = engine.rows(f"SELECT DISTINCT customer FROM {read.history}")
        customers = {customer for (customer,) in buyer_rows}
        note_catalog(summary, file, catalog, None)
        summary.questions = []  # `init` lists the open questions itself.
        on_sale = {p: n for p, n in ranked.items() if not assortment or assortment.is_on_sale(p)}
        return cls(inputs, summary, assortment, end, on_sale, dict(titles), customers)

    def top_ten_in_words(self) -> Iterator[str]:
        if not self.buyers:
            yield f"Nothing that is on sale was sold{self.summary.why_none_counted()}."
            return
        last_day = self.inputs.iso(self.week_end - 1)[:10]
        yield f"The bestsellers of the week up to {last_day}. Are these what you would expect?"
        titles = {product: self._title(product) for product in list(self.buyers)[:_SHOWN]}
        id_width, title_width = max(map(len, titles)), max(map(len, titles.values()))
        for rank, (product, title) in enumerate(titles.items(), 1):
            count = self.buyers[product]
            row = f"{rank:>4}  {product:<{id_width}}  {title:<{title_width}}"
            yield f"{row}  {count:,} buyer{'s' * (count != 1)}"
        if self.week_end < time.time() - 7 * DAY:
            yield "That week is over: a refresh needs newer orders, or --as-of latest."

    def ids_in_words(self, ids: StorefrontIds) -> Iterator[str]:
        if not ids.product:
            yield "Not checked: that the storefront sends product ids like those above."
        elif self._serves(ids.product):
            yield f"The storefront's product id {ids.product!r} matches: {self._title(ids.product)}"
        if not ids.user:
            yield "Not checked: that the storefront's user_id is the orders' customer."
        elif self._sold_to(ids.user):
            yield "The storefront's user_id matches a buyer."

    def id_questions(self, ids: StorefrontIds) -> list[Question]:
        questions = []
        catalog, orders = self.summary.catalog, self.summary.sources
        if ids.product and not self._serves(ids.product):
            text = (
                f"no product is served as {ids.product!r}. Which column has the storefront's ids?"
            )
            if catalog:
                answers = _each_column([catalog], "serve_column", "")
            else:
                answers = _each_column(orders, "column", "product_id=")
            source = (catalog or orders[0]).files[0]
            questions.append(Question(source, "", text, answers=answers))
        if ids.user and not self._sold_to(ids.user):
            text = (
                "no buyer has the storefront's user_id. Which column has such ids? "
                "If none has, give --customer-map."
            )
            answers = _each_column(orders, "column", "customer_id=")
            questions.append(Question(orders[0].files[0], "", text, answers=answers))
        return questions

    def catalog_settings(self) -> dict[str, list[str]]:
        columns = self.summary.catalog.columns if self.summary.catalog else {}
        # Skip the column of storefront ids (`served`), which has its own setting, `serve_column`.
        roles = [role for role in columns if role != "served"]
        return {"catalog_column": [f"{role}={columns[role]}" for role in roles]}

    def _title(self, product: str) -> str:
        listed = self.assortment.title_of(product) if self.assortment else ""
        return (listed or self.titles.get(product) or "(no name)")[:60]

    def _serves(self, product: str) -> bool:
        """Whether recommendations would use exactly this product id. False for a variant that is
        served under its parent's id.
        """
        if self.assortment:
            return self.assortment.knows(product) and self.assortment.served_id(product) == product
        return product in self.titles

    def _sold_to(self, user: str) -> bool:
        return user in self.customers or ("@" in user and user.lower() in self.customers)


def _each_column(sources: list[FilesRead], setting: str, role: str) -> list[Answer]:
    """Returns one possible answer for each column that could hold ids."""
    headers = [
        header
        for source in sources
        for header in (
            *(h for r, h in source.columns.items() if r.endswith("_id") or r == "email"),
            *source.unused,
        )
    ]
    return [Answer(f"it is {h!r}", setting, role + h) for h in dict.fromkeys(headers)]
