"""Sets up django-oscar and carries out the plan. Usage: oscar_shop.py DATABASE_URL PLAN FACTS

Oscar's package has no sample products, so they come from its own `oscar.test.factories`.
"""

import json
import sys
from decimal import Decimal
from pathlib import Path
from urllib.parse import unquote, urlsplit

import django
import oscar
import oscar.defaults
import pymysql
from django.conf import settings
from django.core.management import call_command

CATEGORIES = ["Books > Fiction", "Books > Non-fiction > Travel", "Clothes & Shoes"]


def configure(url):
    pymysql.install_as_MySQLdb()
    database = {
        "ENGINE": "django.db.backends." + url.scheme.replace("sqlite", "sqlite3"),
        "NAME": url.path[1:],
        "HOST": url.hostname,
        "PORT": url.port,
        "USER": url.username,
        "PASSWORD": unquote(url.password or ""),
    }
    defaults = {name: value for name, value in vars(oscar.defaults).items() if name.isupper()}
    settings.configure(
        **defaults,
        DATABASES={"default": database},
        INSTALLED_APPS=[*oscar.INSTALLED_APPS, "sorl.thumbnail"],
        HAYSTACK_CONNECTIONS={
            "default": {"ENGINE": "haystack.backends.simple_backend.SimpleEngine"}
        },
        SECRET_KEY="not a secret",
        SITE_ID=1,
        TIME_ZONE="Asia/Seoul",
        USE_TZ=True,
        # The statuses of Oscar's own guide.
        OSCAR_INITIAL_ORDER_STATUS="Pending",
        OSCAR_INITIAL_LINE_STATUS="Pending",
        OSCAR_ORDER_STATUS_PIPELINE={"Pending": ("Being processed", "Cancelled")},
        OSCAR_LINE_STATUS_PIPELINE={"Pending": ("Cancelled",)},
    )
    django.setup()
    call_command("migrate", verbosity=0, skip_checks=True)


def make_product(number, plan):
    from oscar.apps.catalogue.categories import create_from_breadcrumbs
    from oscar.test.factories import create_product

    kind = "Download" if number == plan["untracked"] else "Goods"
    stocked = {"price": Decimal("9.50") + number, "num_in_stock": 100}
    title = f"Product {number}"
    if number % 3:
        product = create_product(title=title, product_class=kind, **stocked)
    else:
        product = create_product(title=title, product_class=kind, structure="parent")
        for _ in range(3):
            child = create_product(title="", product_class=kind, parent=product, **stocked)
            child.product_class = None  # As Oscar's dashboard saves a variant.
            child.save()
    for path in CATEGORIES[number % 3 :]:
        product.categories.add(create_from_breadcrumbs(path))
    return product


def variants(product):
    return list(product.children.order_by("id")) or [product]


def place(wanted, products, plan):
    from django.contrib.auth.models import User
    from oscar.test.factories import create_basket, create_order

    basket, buyer = create_basket(empty=True), wanted["buyer"]
    for number in wanted["products"]:
        choice = variants(products[number])
        basket.add_product(choice[buyer % len(choice)])
    if wanted["fate"] == "cart":
        return
    email = f"buyer{buyer}@example.com"
    if wanted["guest"]:
        order = create_order(basket=basket, guest_email=email)
    else:
        user, _ = User.objects.get_or_create(username=f"buyer{buyer}", email=email)
        order = create_order(basket=basket, user=user)
    if wanted["fate"] == "cancelled":
        order.set_status("Cancelled")
    elif buyer > 5:
        order.set_status("Being processed")
    for line in order.lines.filter(product__in=variants(products[plan["returned"]])):
        line.set_status("Cancelled")


def as_the_storefront_sees(product):
    from oscar.apps.partner.strategy import Selector

    product.refresh_from_db()
    strategy = Selector().strategy()
    offer = (strategy.fetch_for_parent if product.is_parent else strategy.fetch_for_product)(
        product
    )
    on_sale = product.is_public and offer.availability.is_available_to_buy
    return {
        "id": str(product.id),
        "title": product.title,
        "price": float(offer.price.excl_tax),
        "on_sale": bool(on_sale),
        "categories": [category.full_name for category in product.categories.all()],
    }


def main(url, plan_file, facts_file):
    configure(urlsplit(url))
    from django.contrib.auth.models import User

    plan = json.loads(Path(plan_file).read_text())
    products = [make_product(number, plan) for number in range(plan["products"])]
    for wanted in plan["orders"]:
        place(wanted, products, plan)

    for product in (products[plan["sold_out"]], products[plan["untracked"]]):
        for variant in variants(product):
            record = variant.stockrecords.get()
            record.num_in_stock = record.num_allocated  # All that is left is promised to orders.
            record.save()
    download = products[plan["untracked"]].product_class
    download.track_stock = False
    download.save()
    products[plan["unpublished"]].is_public = False
    products[plan["unpublished"]].save()

    facts = {
        "version": oscar.get_version(),
        "products": [as_the_storefront_sees(product) for product in products],
        "users": [str(user.id) for user in User.objects.all()],
    }
    Path(facts_file).write_text(json.dumps(facts))


if __name__ == "__main__":
    main(*sys.argv[1:])
