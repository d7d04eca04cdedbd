"""What all answers share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from podfit.model.errors import InputError, suggestion
from podfit.views.blocks import AnyChart, Block, Picture
from podfit.views.charts.offline import drawn
from podfit.views.render.plain_data import FORMAT_VERSION, plain


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Answer(ABC):
    """Frozen plain data that shows itself. Fields whose names begin with `_` serve the views only."""

    caveats: tuple[str, ...]
    """What could change the answer and is not modelled."""
    question: str
    """The call that was made, such as `check(pods='ml')`."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """The answer in a sentence or two."""

    @abstractmethod
    def _blocks(self) -> Sequence[Block]:
        """Returns what is shown after the summary and before the caveats."""

    def chart(self, title: str | None = None, *, group: str | None = None) -> AnyChart:
        """Return the answer's first picture, or the one whose title has these words, as an Altair chart.

        A chart of many nodes shows them in groups. `group` opens one of these, or any zone, pool or node.

        >>> import podfit as pf
        >>> chart = pf.check(pf.example("alternatives")).chart("utilisation")
        >>> chart.properties(title="Today").title
        'Today'
        """
        pictures = {block.title: block for block in self._blocks() if isinstance(block, Picture)}
        if not pictures:
            raise InputError(f"The answer to {self.question} has no chart.")
        words = str(title or "")
        matches = [words] if words in pictures else [t for t in pictures if words.lower() in t.lower()]
        if not matches:
            raise InputError(f"No chart is called {title!r}.{suggestion(words, pictures)}")
        return drawn(pictures[matches[0]], group)

    def to_dict(self) -> dict[str, Any]:
        """Return the answer's fields as data for `json.dumps`. A frame is a list of rows, a cluster its edits.

        >>> import podfit as pf
        >>> pf.check(pf.example("alternatives")).to_dict()["verdict"]
        'feasible'
        """
        return {"format_version": FORMAT_VERSION, "summary": self.summary, **plain(self)}

    def __eq__(self, other: object) -> bool:
        return plain(self) == plain(other) if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash((self.question, self.caveats))

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "An answer is neither true nor false, since it can be unknown. Test one of its fields."
        )

    def __repr__(self) -> str:
        from podfit.views.render.terminal import plain_text

        return plain_text(self.summary, self._blocks(), self.caveats)

    def _repr_html_(self) -> str:
        from podfit.views.render.html import fragment

        return fragment(self.summary, self._blocks(), self.caveats, verdict=self._badge())

    def _badge(self) -> str:
        """Returns the word that is shown before the summary, if any."""
        return str(getattr(self, "verdict", ""))


def blocks_of(answer: Answer) -> Sequence[Block]:
    """Returns the blocks that an answer shows between its summary and its caveats."""
    return answer._blocks()


def badge_of(answer: Answer) -> str:
    """Returns the word that is shown before an answer's summary, or an empty string."""
    return answer._badge()


def clusters_of(answer: Answer) -> list[Any]:
    """Returns the clusters that the question was asked of: one, or for `diff` the earlier and the later."""
    return [cluster for name in ("_earlier", "_cluster") if (cluster := getattr(answer, name, None))]
