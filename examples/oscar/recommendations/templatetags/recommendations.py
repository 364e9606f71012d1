from django import template
from oscar.apps.catalogue.models import Product

from ..models import client

register = template.Library()


@register.simple_tag
def shelf(user, product):
    viewing = {"placement": "related", "product_ids": [str(product.id)]} if product else {}
    answer = client.recommend(user_id=str(user.id or ""), count=4, **viewing)
    found = Product.objects.in_bulk(ids := [int(i) for i in answer.product_ids])
    return {"title": answer.title, "products": [found[i] for i in ids if i in found]}
