"""Renders blocks as HTML, for the notebook, the explorer and the report."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from podfit.model.caveats import Caveat
from podfit.views.blocks import Block, Picture
from podfit.views.render.cells import grid_of, lines_of, printable, spans

_MOST_ROWS = 20


def _inline(text: str) -> Markup:
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if named else piece for piece, named in spans(text)
    )


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("podfit.views.render"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"inline": _inline, "grid": grid_of, "lines": lines_of, "printable": printable}
_TEMPLATES.tests["a"] = lambda block, name: type(block).__name__ == name


def render(template: str, **values: Any) -> str:
    """Fills in a file of `templates/`."""
    return _TEMPLATES.get_template(template).render(values)


def still_picture(picture: Picture, *, hint: bool = True) -> str:
    """Renders a picture as an image with tooltips. It needs no script, so it shows in an untrusted notebook.

    `hint` says how to open a group in Python, if the chart has any.
    """
    from podfit.views.charts.still import still_of

    still = still_of(picture.draw())
    call = f".chart({picture.title!r}, group={still.groups[0]!r})" if hint and still.groups else ""
    return render("still.html", still=still, title=picture.title, call=call)


def fragment(
    summary: str,
    blocks: Iterable[Block],
    caveats: Sequence[Caveat] = (),
    *,
    verdict: str = "",
    picture: Callable[[Picture], str] | None = still_picture,
    most_rows: int = _MOST_ROWS,
) -> str:
    """Renders part of a page, with its styles. `picture` renders each picture, and None leaves them out."""
    return render(
        "fragment.html",
        summary=summary,
        blocks=list(blocks),
        caveats=caveats,
        verdict=verdict,
        picture=picture,
        most_rows=most_rows,
    )
