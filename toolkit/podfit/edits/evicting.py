"""Commands that evict single pods through the Eviction API, and commands that wait. Each can be run again."""

import shlex
from urllib.parse import quote

from podfit.edits import kubectl
from podfit.model.snapshot import Pod

PATIENCE = 600
"""The seconds for which a command waits before it fails."""
_PAUSE = 2


def evict(pod: Pod, *, patience: int = 0) -> str:
    """Returns a command that evicts a running pod, unless it has gone. It never evicts a successor of that name.

    Where a disruption budget refuses, it fails, after trying again for `patience` seconds.
    """
    meta = pod.source.metadata
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": meta.name, "namespace": meta.namespace},
        **({"deleteOptions": {"preconditions": {"uid": meta.uid}}} if meta.uid else {}),
    }
    path = f"/api/v1/namespaces/{quote(meta.namespace, safe='')}/pods/{quote(meta.name, safe='')}/eviction"
    posting = kubectl.command("create", flags=("--raw", path, "-f", "-"))
    once = f"{{ {has_gone(pod)} || printf %s {shlex.quote(kubectl.compact(body))} | {posting} > /dev/null; }}"
    return wait_until(once, f"{pod.name} to be evicted", patience) if patience else once


def wait_until_gone(pod: Pod) -> str:
    """Returns a command that ends once an evicted pod has given up its room."""
    return wait_until(has_gone(pod), f"{pod.name} to end")


def has_gone(pod: Pod) -> str:
    """Returns a test that the pod is off its node. `kubectl wait` would go on to wait for a successor of that name."""
    meta = pod.source.metadata
    fields = f"--field-selector=metadata.name={meta.name},spec.nodeName={pod.node}"
    flags = ("-n", meta.namespace, fields, "-o", "jsonpath={.items[*].metadata.uid}")
    test = f'[ "$found" != {shlex.quote(meta.uid)} ]' if meta.uid else '[ -z "$found" ]'
    return f"found=$({kubectl.command('get', 'pods', flags=flags)}) && {test}"


def wait_until(test: str, what: str, patience: int = PATIENCE) -> str:
    """Returns a command that repeats a test until it succeeds, or fails and says `what` it waited for."""
    giving_up = f"printf '%s\\n' {shlex.quote(f'Gave up waiting for {what}.')} >&2; exit 1"
    pause = f"[ $((tries += 1)) -le {patience // _PAUSE} ] || {{ {giving_up}; }}; sleep {_PAUSE}"
    return f"( tries=0; until {{ {test}; }}; do {pause}; done )"
