"""A report as one HTML page, with its charts."""

from collections.abc import Sequence
from datetime import date
from importlib.metadata import version

from podfit.questions.report.contents import Contents
from podfit.questions.report.index import index_of
from podfit.questions.report.inputs import DESCRIBED
from podfit.questions.report.sections import Section
from podfit.views.blocks import Commands, Picture
from podfit.views.charts.converting import ConversionError, vega_bundle
from podfit.views.charts.plot import Figure
from podfit.views.charts.still import address_of, images_of
from podfit.views.charts.theme import themed
from podfit.views.render.html import render
from podfit.views.render.packing import in_columns, packed

_MOST_ROWS = 200
_WIDTHS = 700, 340
"""The first suits both the first screen and A4, and the second a phone."""
_NARROW_BELOW = 580
"""In fewer pixels, the text of a wide chart would shrink too far."""
_LATER_VIEWS, _LARGE_IMAGE = 40, 300_000
"""Past the first screen, a chart has at most so many views, and an image of more bytes has only one width."""


def page_of(title: str, made_on: date, contents: Contents) -> str:
    later = [picture for section in contents.sections for picture in section.pictures]
    has_charts = bool(contents.pictures or later)
    # The script is bundled in another process while the charts are drawn.
    bundle, script, problem = vega_bundle() if has_charts else None, "", ""
    figures = _figures(contents.pictures, later) if has_charts else {}
    try:
        script = bundle.result() if bundle else ""
    except ConversionError as error:
        vega_bundle.cache_clear()
        problem = str(error)
    return render(
        "report.html",
        title=title,
        made_on=made_on,
        report=contents,
        described=DESCRIBED,
        pictures=figures,
        anchors=_anchors(contents.sections),
        index=packed(index_of(contents.readings)),
        most_rows=_MOST_ROWS,
        script=script,
        problem=problem,
        version=version("podfit"),
    )


def _anchors(sections: Sequence[Section]) -> dict[str, str]:
    """Maps a heading to its first section or, better, to the first that has commands."""
    ranked = sorted(
        enumerate(sections), key=lambda each: not any(isinstance(b, Commands) for b in each[1].blocks)
    )
    return {section.heading: f"answer-{number}" for number, section in reversed(ranked)}


def _figures(first: Sequence[Picture], later: Sequence[Picture]) -> dict[Picture, str]:
    """Renders images that the page's script replaces by the charts, with each of their views in two widths."""
    views = {picture: _views(picture) for picture in first}
    views |= {picture: _views(picture, _LATER_VIEWS) for picture in later}
    images, problem = [], ""
    try:
        images = list(map(address_of, images_of([each.spec for own in views.values() for each in own[None]])))
    except ConversionError as error:
        problem = str(error)
    figures = {}
    for number, (picture, own) in enumerate(views.items()):
        wide, narrow = images[2 * number : 2 * number + 2] or ("", "")
        figures[picture] = render(
            "figure.html",
            title=picture.title,
            wide=wide,
            narrow=narrow * (picture in first or len(narrow) < _LARGE_IMAGE),
            problem=problem,
            specs=packed(
                [(group, [(in_columns(spec), inner) for spec, inner in own[group]]) for group in own]
            ),
            narrow_below=_NARROW_BELOW,
        )
    return figures


def _views(picture: Picture, *most: int) -> dict[str | None, tuple[Figure, Figure]]:
    plot = picture.draw()
    wide, narrow = (
        {group: Figure(themed(spec), inner) for group, (spec, inner) in plot.figures(width, *most).items()}
        for width in _WIDTHS
    )
    return {group: (figure, narrow.get(group, figure)) for group, figure in wide.items()}
