"""Renders blocks as HTML, for the notebook, the explorer and the report."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from podfit.model.caveats import Caveat
from podfit.views.blocks import Block, Picture
from podfit.views.charts.converting import ConversionError
from podfit.views.charts.still import stills_of
from podfit.views.render.cells import grid_of, lines_of, printable, spans
from podfit.views.render.packing import packed_rest

_MOST_ROWS = 20


def _inline(text: str) -> Markup:
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if named else piece for piece, named in spans(text)
    )


def _linked(html: Markup, anchors: Mapping[str, str]) -> Markup:
    """Makes a link of each of these headings where it is quoted."""
    for heading, anchor in anchors.items():
        html = html.replace(f"“{heading}”", Markup('<a href="#{}">“{}”</a>').format(anchor, heading))
    return html


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("podfit.views.render"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"inline": _inline, "grid": grid_of, "lines": lines_of, "printable": printable}
_TEMPLATES.filters |= {"linked": _linked, "repr": repr, "unshown": packed_rest}
_TEMPLATES.tests["a"] = lambda block, name: type(block).__name__ == name


def render(template: str, **values: Any) -> str:
    """Fills in a file of `templates/`."""
    return _TEMPLATES.get_template(template).render(values)


def _still_pictures(pictures: Sequence[Picture]) -> dict[Picture, str]:
    """Renders images with tooltips, or says why there are none. They show in an untrusted notebook too."""
    stills, problem = {}, ""
    try:
        stills = dict(zip(pictures, stills_of([each.draw() for each in pictures]), strict=True))
    except ConversionError as error:
        problem = str(error)
    return {
        each: render("still.html", still=stills.get(each), title=each.title, problem=problem)
        for each in pictures
    }


def fragment(
    summary: str,
    blocks: Iterable[Block],
    caveats: Sequence[Caveat] = (),
    *,
    verdict: str = "",
    picture: bool | None = True,
    most_rows: int = _MOST_ROWS,
) -> str:
    """Renders part of a page, with its styles. Pictures are shown unless `picture` is false or None."""
    blocks = list(blocks)
    pictures = [block for block in blocks if picture and isinstance(block, Picture)]
    return render(
        "fragment.html",
        summary=summary,
        blocks=blocks,
        caveats=caveats,
        verdict=verdict,
        pictures=_still_pictures(pictures) if pictures else {},
        most_rows=most_rows,
    )
