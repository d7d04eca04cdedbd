"""Altair charts. Importing this package imports Altair, which is slow: do it only where a chart is drawn.

Every mark's datum has `pod`, `node` and `group`, each null where it does not apply. Passing a datum's `group`
back as `group=` opens that group. `spec_of` gives a chart's themed Vega-Lite spec.
"""

from podfit.views.charts.changes import diff_chart
from podfit.views.charts.devices import device_chart
from podfit.views.charts.offline import drawn, spec_of
from podfit.views.charts.placement import placement_chart
from podfit.views.charts.reasons import reasons_chart
from podfit.views.charts.timeline import timeline_chart
from podfit.views.charts.utilisation import utilisation_chart

__all__ = [
    "device_chart",
    "diff_chart",
    "drawn",
    "placement_chart",
    "reasons_chart",
    "spec_of",
    "timeline_chart",
    "utilisation_chart",
]
