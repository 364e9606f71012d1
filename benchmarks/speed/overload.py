"""On-time answers against offered load, up to and past what the gateway can carry."""

from collections import Counter

import msgspec

from understudy.v1 import recommendation_pb2 as pb

DEADLINE = 0.15
SECONDS = 3


def overload(bench, chart):
    with bench.ours() as ours:
        print("gRPC at a fixed rate")
        points = _sweep(bench, ours, (0.5, 0.75, 1, 1.25, 1.5, 2, 2.5))
        print("HTTP at a fixed rate, on at most 900 connections")
        _sweep(bench, ours.over_http(), (0.75, 1.25, 2))
    if chart:
        _plot(points, chart)


def _sweep(bench, stack, shares):
    """Offers these shares of the rate at which the stack gives personal answers."""
    capacity, send = stack.measure(bench.requests()).per_second, stack.driver(bench.requests())
    points = []
    for share in shares:
        offered = capacity * share

        def rate(at, offered=offered):
            return offered if at < SECONDS else capacity / 4

        run = send(SECONDS + 1.5, rate=rate)
        outcomes = [(due, _outcome(stack, latency, body)) for due, latency, body in run.calls]
        steady = Counter(outcome for due, outcome in outcomes if 1 <= due < SECONDS)
        late = steady.pop("late or failed", 0)
        troubled = [due for due, outcome in outcomes if outcome not in ("personal", "COLD_START")]
        recovery = max([SECONDS, *troubled]) - SECONDS
        points.append((offered, steady.total() / (SECONDS - 1), steady["personal"] / (SECONDS - 1)))
        print(
            "  offered {:6.0f}/s  on time {:6.0f}/s  personal {:6.0f}/s".format(*points[-1]),
            f" late or failed {late:5}  all personal again after {recovery:.2f} s ",
            dict(steady),
        )
    return points


def _outcome(stack, latency, body):
    if not body or latency > DEADLINE:
        return "late or failed"
    if stack.speaks_http:
        reason = msgspec.json.decode(body).get("fallbackReason")
    else:
        number = pb.RecommendResponse.FromString(body).fallback_reason
        reason = number and pb.FallbackReason.Name(number)
    return reason.removeprefix("FALLBACK_REASON_") if reason else "personal"


def _plot(points, path):
    from matplotlib.figure import Figure

    offered, on_time, personal = zip(*points, strict=True)
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, max(offered)], [0, max(offered)], ":", color="gray", label="offered")
    axes.plot(offered, on_time, "o-", label="answered within 150 ms")
    axes.plot(offered, personal, "s-", label="of which personal")
    axes.set(xlabel="Offered requests per second, one core", ylabel="Answers per second")
    axes.set(xlim=(0, None), ylim=(0, max(on_time) * 1.25))
    axes.legend(loc="upper left")
    figure.savefig(path, dpi=110)
