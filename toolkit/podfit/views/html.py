"""Blocks as HTML. The notebook, the explorer and the report all draw them here."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from podfit.views.blocks import Block, Picture
from podfit.views.cells import grid_of, printable, spans

_MOST_ROWS = 20


def _inline(text: str) -> Markup:
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if named else piece for piece, named in spans(text)
    )


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("podfit.views"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"inline": _inline, "grid": grid_of, "printable": printable}
_TEMPLATES.tests["a"] = lambda block, kind: type(block).__name__ == kind


def render(template: str, **values: Any) -> str:
    """A file of `templates/`, filled in."""
    return _TEMPLATES.get_template(template).render(values)


def still_picture(picture: Picture) -> str:
    """An image with tooltips. It needs no script, so it shows in a notebook that is not trusted."""
    from podfit.views.charts.still import still_of

    return render("still.html", still=still_of(picture.draw()), title=picture.title)


def fragment(
    summary: str,
    blocks: Iterable[Block],
    caveats: Sequence[str] = (),
    *,
    verdict: str = "",
    picture: Callable[[Picture], str] | None = still_picture,
    most_rows: int = _MOST_ROWS,
) -> str:
    """A piece of a page, with its styles. `picture` gives a picture's HTML; with None they are left out."""
    return render(
        "fragment.html",
        summary=summary,
        blocks=list(blocks),
        caveats=caveats,
        verdict=verdict,
        picture=picture,
        most_rows=most_rows,
    )
