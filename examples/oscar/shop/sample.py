"""Fills an empty shop with made-up products and three weeks of orders."""

import random
from datetime import timedelta
from decimal import Decimal

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone
from oscar.apps.catalogue.categories import create_from_breadcrumbs
from oscar.apps.catalogue.models import Product
from oscar.test.factories import create_basket, create_order, create_product

AISLES = {
    "Kitchen": ["Mug", "Teapot", "Jug", "Bowl", "Kettle", "Tray"],
    "Garden": ["Trowel", "Planter", "Hose", "Rake", "Gloves", "Lantern"],
    "Desk": ["Pen", "Notebook", "Lamp", "Stapler", "Ruler", "Diary"],
}


def order(products, quantity=1, **details):
    basket = create_basket(empty=True)
    for product in products:
        basket.add_product(product, quantity)
    return create_order(basket=basket, **details)


@transaction.atomic
def fill():
    chance, aisles = random.Random(0), []
    for name, titles in AISLES.items():
        price = Decimal(chance.randrange(4, 40))
        aisles.append([create_product(title=t, price=price, num_in_stock=100) for t in titles])
        create_from_breadcrumbs(name).product_set.add(*aisles[-1])
    users = [User.objects.create(username=f"u{n}", email=f"u{n}@example.com") for n in range(30)]
    for n in range(60):
        placed = timezone.now() - timedelta(days=chance.uniform(0, 21))
        order(chance.sample(aisles[n % 3], 3), user=users[n % 30], date_placed=placed)


@transaction.atomic
def sell_out(title):
    product = Product.objects.get(title=title)
    order([product], product.stockrecords.get().net_stock_level)
