from understudy.core.cohorts import GUEST, Cohort
from understudy.core.outcomes import BESTSELLER, Reason
from understudy.gateway.observability import metrics
from understudy.gateway.observability.answer_counts import AnswerCounts
from understudy.gateway.pages import Page, Served, Shelf

FALLBACK = Served(
    Page("", []), [Shelf(BESTSELLER, reason=Reason.TIMEOUT)], [Cohort("for_you", GUEST)], 1, 0.001
)


def test_answers_are_counted_at_once_unless_there_are_very_many():
    counts, counters = AnswerCounts(), metrics.StoreCounters("counted in bulk")

    def counted_after(answers):
        for _ in range(answers):
            counts.add(counters, FALLBACK)
        (family,) = counters.fallbacks[Reason.TIMEOUT, BESTSELLER].collect()
        return family.samples[0].value

    assert counted_after(100) == 100
    counts.flush()
    assert counted_after(5) == 100
    counts.flush()
    assert (counted_after(0), counted_after(1)) == (105, 106)
