"""How far each rollout gets."""

import polars as pl

from podfit.views.charts import theme
from podfit.views.charts.canvas import NOTHING
from podfit.views.charts.lanes import WIDTH, Lanes
from podfit.views.charts.plot import Figure, Plot

_COLOURS = {
    "new and ready": theme.BLUE,
    "new, not started": theme.VERMILION,
    "old, still running": theme.GREY,
}


def progress_chart(workloads: pl.DataFrame) -> Plot:
    """Draws a lane for each workload, with its pods as they are when nothing more happens."""

    def draw(_: str | None, width: int) -> Figure:
        lanes = Lanes(_COLOURS, width)
        for row in workloads.fill_null(0).iter_rows(named=True):
            counts = (row["updated"], row["replicas"] - row["updated"], row["old"])
            lanes.lane(row["workload"], note=row["outcome"], about=f"{row['workload']}: {row['strategy']}")
            parts = [
                (n, state, f"{n:,} {state}", f"{n:,}") for n, state in zip(counts, _COLOURS, strict=True)
            ]
            lanes.stack(0, WIDTH / max(1, sum(counts)), parts, NOTHING)
        return lanes.figure("Pods when the rollouts come to rest")

    return Plot(draw)
