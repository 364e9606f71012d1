from django.conf import settings
from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver
from oscar.apps.partner.strategy import Selector

from understudy.client import Client

client = Client(**settings.UNDERSTUDY)


@receiver(post_save, sender="catalogue.Product")
@receiver(post_save, sender="partner.StockRecord")  # Also sent when an order takes stock.
def changed(instance, **_):
    product = getattr(instance, "product", instance)
    transaction.on_commit(lambda: tell_understudy(product), robust=True)


def tell_understudy(product):
    for item in product.children.all() if product.is_parent else [product]:
        offer, whole = Selector().strategy().fetch_for_product(item), item.parent or item
        change = {"product_id": str(item.id), "parent_id": str(item.parent_id or "")}
        change["title"], change["published"] = whole.title, item.is_public and whole.is_public
        change["categories"] = [c.full_name for c in whole.categories.browsable()] or [""]
        change["price"] = float(offer.price.excl_tax or 0)
        change["stock"] = int(offer.availability.is_available_to_buy)
        client.update_products([change], timeout=1)
