"""Shows part of an answer in the explorer's words."""

from collections.abc import Iterable, Sequence

from markupsafe import Markup

from podfit.model.caveats import Caveat, reworded
from podfit.views.blocks import Block
from podfit.views.render.html import fragment
from podfit.views.rewording import block_without_python, without_python

_MOST_ROWS = 200


def words(
    summary: str, blocks: Iterable[Block] = (), caveats: Sequence[Caveat] = (), badge: str = ""
) -> Markup:
    """Renders part of an answer as HTML, without its pictures."""
    caveats = [reworded(each, without_python(each)) for each in caveats]
    summary, blocks = without_python(summary), map(block_without_python, blocks)
    return Markup(fragment(summary, blocks, caveats, verdict=badge, picture=None, most_rows=_MOST_ROWS))
