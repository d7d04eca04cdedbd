"""The commands that service nodes in waves. Run again, they go on from where they stopped.

The progress is kept in the value of a soft taint on each node: due, then done, then no taint. Each step changes
the last node of its wave last, so that one node tells whether the step has ended.
"""

import hashlib
import shlex
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from podfit.edits import kubectl
from podfit.edits.evicting import wait_until
from podfit.model import api
from podfit.model.snapshot import Node, Pod

MARK = api.Taint(key="podfit/service", value="due", effect="PreferNoSchedule")
SERVICE = "PODFIT_SERVICE"
"""The variable that holds the user's command, which is given the nodes of a wave."""
_DRAIN_TIMEOUT = "1h"
_PENDING = (
    "jsonpath={range .items[*]}<{.metadata.namespace}/{.metadata.name}> "
    '[{.metadata.namespace}/{.metadata.ownerReferences[?(@.controller==true)].name}]{"\\n"}{end}'
)
_READY = 'jsonpath={..conditions[?(@.type=="Ready")].status}'
_ALL_TRUE = """! printf %s "$found" | tr ' ' '\\n' | grep -qv True"""


class Batch(NamedTuple):
    """The nodes of one wave."""

    nodes: Sequence[Node]
    moving: Collection[Pod]
    """The pods that may be evicted, wherever kube-scheduler has put them by then."""
    loses_data: bool


class Runbook:
    """The pods that were `waiting` before are not waited for. Each command is a subshell with its nodes in `$@`."""

    def __init__(self, batches: Sequence[Batch], waiting: Collection[Pod]) -> None:
        self._batches, self._waiting = batches, waiting
        # The marks of another plan must not pass for this one's progress.
        plan = hashlib.sha256(repr([_names(each.nodes) for each in batches]).encode()).hexdigest()[:6]
        self._due, self._done = f"due-{plan}", f"done-{plan}"

    def opening(self) -> tuple[str, ...]:
        """Returns the commands that check for a servicing step, and mark all the nodes unless that is done."""
        names = [name for batch in self._batches for name in _names(batch.nodes)]
        advice = shlex.quote(f"Set {SERVICE} to the command that services nodes, or run this in a terminal.")
        check = f'( [ -n "${{{SERVICE}:-}}" ] || [ -t 0 ] || {{ echo {advice} >&2; exit 1; }} )'
        is_marked = f'[ "$mark" = {self._due} ] || [ "$mark" = {self._done} ]'
        return check, _step(names, is_marked, _marking(names, self._due))

    def wave(self, number: int) -> tuple[str, str]:
        """Returns the command that drains and services a wave, and the one that brings its nodes back."""
        batch = self._batches[number]
        names = _names(batch.nodes)
        drain = f"kubectl drain --ignore-daemonsets{' --delete-emptydir-data' * batch.loses_data}"
        prompt = "{ printf 'Service %s, and then press Enter. ' \"$*\" && read -r _; }"
        servicing = [
            f'{drain} --timeout={_DRAIN_TIMEOUT} -- "$@"',
            # A pod that tolerates the cordon may have come straight back.
            wait_until(
                f'found=$({drain} --dry-run=client -- "$@" 2>&1) && {_lacks("evicting pod")}',
                "empty nodes",
                0,
            ),
            "sleep 2",
            wait_until(self._have_started(batch.moving), "the evicted pods to start"),
            f'if [ -n "${{{SERVICE}:-}}" ]; then eval "${SERVICE}" \'"$@"\'; else {prompt}; fi',
            *_marking(names, self._done),
        ]
        is_ready = f'found=$(kubectl get nodes -o {shlex.quote(_READY)} -- "$@") && {_ALL_TRUE}'
        open_before = [node.name for node in batch.nodes if not node.source.spec.unschedulable]
        uncordon = (
            'kubectl uncordon -- "$@"' if open_before == names else kubectl.command("uncordon", *open_before)
        )
        returning = [
            wait_until(is_ready, "the nodes to be ready"),
            *[uncordon] * bool(open_before),
            # Removing a taint fails where an earlier run has removed it.
            *_marking(names, self._done)[:-1],
            *(
                kubectl.command("taint", "nodes", *own, f"{MARK.key}-")
                for own in (names[:-1], names[-1:])
                if own
            ),
        ]
        return (
            _step(names, f'[ "$mark" != {self._due} ]', servicing),
            _step(names, f'[ "$mark" != {self._done} ]', returning),
        )

    def _have_started(self, moving: Collection[Pod]) -> str:
        """Returns a test that these pods' controllers have no pending pod. A successor's name cannot be known."""
        owners = sorted(set(map(_owner, moving)))
        old = [f"<{pod.name}>" for pod in self._waiting if _owner(pod) in owners]
        flags = ("-A", "--field-selector=status.phase=Pending", "-o", _PENDING)
        listing = f"found=$({kubectl.command('get', 'pods', flags=flags)})"
        return f"{listing} && {_lacks(*owners, but=old)}" if owners else "true"


def without_mark(node: api.Node) -> api.Node:
    taints = tuple(taint for taint in node.spec.taints if taint.key != MARK.key)
    return replace(node, spec=replace(node.spec, given_taints=taints))


def _names(nodes: Sequence[Node]) -> list[str]:
    return [node.name for node in nodes]


def _owner(pod: Pod) -> str:
    meta = pod.source.metadata
    return f"[{meta.namespace}/{meta.controller.name if meta.controller else ''}]"


def _lacks(*words: str, but: Sequence[str] = ()) -> str:
    """Returns a test that no line of `$found` has any of the words, apart from lines with any in `but`."""

    def grep(flags: str, texts: Sequence[str]) -> str:
        return " | " + shlex.join(["grep", flags, *(part for text in texts for part in ("-e", text))])

    return f"! printf '%s\\n' \"$found\"{grep('-vF', but) * bool(but)}{grep('-qF', words)}"


def _marking(names: Sequence[str], value: str) -> list[str]:
    taint = f"{MARK.key}={value}:{MARK.effect}"
    parts = filter(None, (names[:-1], names[-1:]))
    return [kubectl.command("taint", "nodes", *own, taint, flags=["--overwrite"]) for own in parts]


def _step(names: Sequence[str], is_needless: str, commands: Sequence[str]) -> str:
    path = f'jsonpath={{.spec.taints[?(@.key=="{MARK.key}")].value}}'
    reading = kubectl.command("get", "node", names[-1], flags=("-o", path))
    body = " &&\n    ".join(commands)
    return f"( set -- {shlex.join(names)} &&\n  mark=$({reading}) &&\n  {{ {is_needless} || {{\n    {body}; }}; }} )"
