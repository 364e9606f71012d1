"""Draws the scores of `model evaluate` as a bar chart. Needs the `chart` extra (matplotlib)."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from matplotlib.figure import Figure

from understudy_models.recommender.evaluate.evaluation import MODEL, Score


def save_chart(scores: Sequence[Score], path: Path) -> None:
    # Leave out the scores for subgroups, whose task names contain a comma.
    scores = [score for score in scores if "," not in score.task]
    tasks = {task: list(rows) for task, rows in groupby(scores, lambda score: score.task)}
    figure = Figure((7, 0.8 + 0.45 * len(tasks) + 0.3 * len(scores)), dpi=150, layout="constrained")
    heights = [len(rows) for rows in tasks.values()]
    panels = figure.subplots(len(tasks), squeeze=False, sharex=True, height_ratios=heights)[:, 0]
    for panel, (task, rows) in zip(panels, tasks.items(), strict=True):
        bars = panel.barh(
            [row.method for row in rows],
            [row.ndcg.mean for row in rows],
            xerr=[row.ndcg.high - row.ndcg.mean for row in rows],
            color=["#2563eb" if row.method == MODEL else "#b6bdc8" for row in rows],
        )
        panel.bar_label(bars, fmt="%.3f", padding=4)
        panel.set_title(f"{task} ({rows[0].cases:,} cases)", loc="left", fontsize=11)
        panel.invert_yaxis()
        panel.margins(x=0.12)
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("NDCG@10 on held-out weeks, with 95% intervals")
    figure.savefig(path)
