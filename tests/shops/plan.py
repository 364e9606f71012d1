"""What happens in every shop. Products are numbered here, and each seed script picks its own."""

TOP_TEN = list(range(10))  # Product 0 has eleven buyers, and product 9 has two.
UNTRACKED = 9  # Has no stock, which the shop does not track: it stays on sale.
# Each of these would enter the top ten if it were misread.
ONE_BUYER, CANCELLED, IN_CARTS, SOLD_OUT, UNPUBLISHED, RETURNED = range(10, 16)


def _order(buyer, products, fate="placed"):
    """Buyers with an odd number are guests. The number also picks each product's variant."""
    return {"buyer": buyer, "guest": buyer % 2 == 1, "products": products, "fate": fate}


PLAN = {
    "products": 16,
    "untracked": UNTRACKED,
    "sold_out": SOLD_OUT,
    "unpublished": UNPUBLISHED,
    "returned": RETURNED,  # Taken back out of every order that has it.
    "orders": [
        *(_order(buyer, TOP_TEN[: 11 - buyer]) for buyer in range(11)),
        *(_order(buyer, [0, SOLD_OUT, UNPUBLISHED, RETURNED]) for buyer in range(3)),
        *(_order(1, [ONE_BUYER]) for _ in range(3)),
        *(_order(buyer, [CANCELLED], "cancelled") for buyer in range(3)),
        *(_order(buyer, [IN_CARTS], "cart") for buyer in range(3)),
    ],
}
