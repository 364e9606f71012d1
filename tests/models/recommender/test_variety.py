import random
from dataclasses import replace

import numpy as np

from tests.support.purchases import purchases_of
from understudy_models.catalog.assortment import Assortment, Product
from understudy_models.recommender.serve.scoring import ScoringQuery
from understudy_models.recommender.serve.variety import varied
from understudy_models.recommender.train.titles import title_vectors, word_weights
from understudy_models.recommender.train.training import train


def test_look_alikes_move_down_and_the_best_of_them_stays():
    titles = ["Jumbo storage bag red", "Jumbo storage bag blue", "Oak clock", "", "Tin lantern"]
    scores = np.array([1, 0.9, 0.8, 0.7, 0], np.float32)
    products, lowered = varied(np.arange(5), scores, title_vectors(word_weights(titles)), 0.5)
    assert products.tolist() == [0, 2, 3, 1, 4]
    assert lowered.tolist() == sorted(lowered.tolist(), reverse=True)


def test_titles_from_the_orders_or_the_catalogue_vary_a_shelf():
    rng = random.Random(0)
    titles = {f"bag{n}": f"jumbo canvas shopping tote bag design{n}" for n in range(12)}
    titles |= {f"other{n}": f"thing{n}" for n in range(100)}
    ids, appeal = list(titles), [1.5] * 12 + [1] * 30 + [0.3] * 70
    orders = [(rng.uniform(0, 90), n % 900, rng.choices(ids, appeal, k=3)) for n in range(3000)]
    plain = purchases_of(orders)

    def bags(purchases, assortment=None):
        model = train(purchases, assortment=assortment).model
        answers = model.recommend([ScoringQuery(s, "for_you", (), 8) for s in range(100)])
        return sum(p.startswith("bag") for answer in answers for p in answer.product_ids)

    named = bags(replace(plain, titles=[titles[i] for i in plain.product_ids]))
    assert named < 0.6 * bags(plain)
    assert named == bags(plain, Assortment.of(Product(i, title=t) for i, t in titles.items()))
