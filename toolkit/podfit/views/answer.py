"""What all answers share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NoReturn, Self

from podfit.model.caveats import Caveat, arranged
from podfit.model.errors import InputError
from podfit.views.blocks import AnyChart, Block, Picture
from podfit.views.charts.offline import chart_called
from podfit.views.render.plain_data import FORMAT_VERSION, plain

Alert = Literal["disruptive", "blocked", "unstable", "incomplete"]
"""The gravest comes first."""
GOOD_NEWS = ("feasible", "safe", "survives")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Answer(ABC):
    """Frozen plain data that shows itself. Fields whose names begin with `_` serve the views only."""

    caveats: tuple[Caveat, ...]
    """What could change the answer and is not modelled: one string for each `code`, the weightiest first."""
    _alerts: frozenset[Alert | None] = frozenset()
    """All that apply, of which `alert` is the gravest."""
    question: str
    """The call that was made, such as `check(pods='ml')`."""
    alert: Alert | None = None
    """Why even a good verdict would be no all-clear. The summary then begins with the details."""
    _sentence: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "caveats", arranged(self.caveats))

    @property
    def summary(self) -> str:
        """The answer in a sentence or two."""
        return self._sentence

    @abstractmethod
    def _blocks(self) -> Sequence[Block]:
        """Returns what is shown after the summary and before the caveats."""

    def _ending(self, *, patient: bool = False) -> Sequence[Block]:
        """Returns a `Text` that heads a last section, and that section's blocks. They may take further searches."""
        return ()

    def chart(
        self,
        title: str | None = None,
        *,
        group: str | None = None,
        find: str | None = None,
        width: int | None = None,
    ) -> AnyChart:
        """Return the answer's first picture, or the one whose title has these words, as an Altair chart.

        A chart of many nodes shows them in groups. `group` opens one of these, or any zone, rack, pool or node.
        `find` outlines a node, a pod or a workload, and opens the group that has it. `width` is in pixels.

        >>> import podfit as pf
        >>> chart = pf.check(pf.example("alternatives")).chart("utilisation")
        >>> chart.properties(title="Today").title
        'Today'
        """
        pictures = [block for block in self._blocks() if isinstance(block, Picture)]
        if not pictures:
            raise InputError(f"The answer to {self.question} has no chart.")
        return chart_called(pictures, title, group, find, width)

    def without_caveats(self, *codes: str) -> Self:
        """Return the same answer without the caveats that have these codes. Its summary and `alert` stay.

        >>> import podfit as pf
        >>> answer = pf.check(pf.example("alternatives"))
        >>> [caveat.code for caveat in answer.caveats], answer.without_caveats("scheduler-order").caveats
        (['scheduler-order'], ())
        """
        if not all(isinstance(code, str) for code in codes):
            raise InputError(
                "Give each code as an argument, as in without_caveats('autoscaler', 'preemption')."
            )
        return replace(self, caveats=tuple(caveat for caveat in self.caveats if caveat.code not in codes))

    def to_dict(self) -> dict[str, Any]:
        """Return the answer's fields as data for `json.dumps`. A frame is a list of rows, a cluster its edits.

        >>> import podfit as pf
        >>> pf.check(pf.example("alternatives")).to_dict()["verdict"]
        'feasible'
        """
        codes = [caveat.code for caveat in self.caveats]
        return {
            "format_version": FORMAT_VERSION,
            "summary": self.summary,
            **plain(self),
            "caveat_codes": codes,
        }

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

        return plain_text(self.summary, [*self._blocks(), *self._ending()], self.caveats)

    def _repr_html_(self) -> str:
        from podfit.views.render.html import fragment

        return fragment(
            self.summary, [*self._blocks(), *self._ending()], self.caveats, verdict=label_of(self)
        )

    def _badge(self) -> str:
        """Returns the verdict in the word that readers see, if there is one."""
        return str(getattr(self, "verdict", ""))

    def _is_vacuous(self) -> bool:
        """Says whether pods wait, and the question was about none of them."""
        return False


def blocks_of(answer: Answer) -> Sequence[Block]:
    """Returns the blocks that an answer shows between its summary and its caveats."""
    return answer._blocks()


def ending_of(answer: Answer, *, patient: bool = False) -> Sequence[Block]:
    """Returns the heading and the blocks that follow those. A `patient` reader also gets those that take seconds."""
    return answer._ending(patient=patient)


def badge_of(answer: Answer) -> str:
    """Returns the word that is shown before an answer's summary, or an empty string. An alert hides good news."""
    word = answer._badge()
    return answer.alert if answer.alert and word in (*GOOD_NEWS, "") else word


def label_of(answer: Answer) -> str:
    """Returns the badge as it is drawn. A yes about none of the waiting pods must not look like an all-clear."""
    word = badge_of(answer)
    return "nothing to place" if word in GOOD_NEWS and answer._is_vacuous() else word


def verdict_of(answer: Answer) -> str:
    """Returns the word of `badge_of`, whatever the alert."""
    return answer._badge()


def clusters_of(answer: Answer) -> list[Any]:
    """Returns the clusters that the question was asked of: one, or for `diff` the earlier and the later."""
    return [cluster for name in ("_earlier", "_cluster") if (cluster := getattr(answer, name, None))]
