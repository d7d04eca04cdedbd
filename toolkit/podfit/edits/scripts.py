"""Lists of commands, made ready for users: each names its cluster, and none runs after a failure.

A command may chain steps with `&&`. It must keep any `||` or `;` inside braces or parentheses, and users' text
inside single quotes or a here-document, as `kubectl.py` does.
"""

import re
import shlex
from collections.abc import Iterable, Sequence

from podfit.model.store import Store

BACKUP_PREFIX = "podfit-backup-"
HOW_TO_RESTORE = (
    f"What is deleted is first saved in a new file `{BACKUP_PREFIX}*` in the current folder. To restore it, "
    "delete any replacement and give that file to `kubectl create -f`."
)

# Unlike a trailing `&&`, this leaves each command whole. Unlike `set -e`, it cannot close the user's shell.
_AFTER_SUCCESS = "[ $? = 0 ] && "
_QUOTED_OR_PROGRAM = re.compile(
    r"""'[^']*'|"[^"]*"|<<'EOF'\n.*|(?P<program>(?:^\s*|[|&{] |\$\()kubectl)(?! --context=| --kubeconfig=)""",
    re.DOTALL | re.MULTILINE,
)


def runnable(store: Store, commands: Iterable[str]) -> list[str]:
    """Returns the commands as users get them. `with_changes` does this for every edit."""
    return in_sequence(addressed(store, command) for command in commands)


def addressed(store: Store, command: str) -> str:
    """Returns the command with each call of kubectl directed at the cluster that the objects were read from."""
    if store.origin is None:
        return command
    options = {"kubeconfig": store.origin.kubeconfig, "context": store.origin.context}
    flags = "".join(f" --{name}={shlex.quote(value)}" for name, value in options.items() if value)
    return _QUOTED_OR_PROGRAM.sub(lambda found: found[0] + (flags if found["program"] else ""), command)


def in_sequence(commands: Iterable[str]) -> list[str]:
    """Returns the commands so that, one to a line, each runs only if the one before it succeeded.

    Each still runs alone, since a new shell starts with the status 0.
    """
    bare = (command.removeprefix(_AFTER_SUCCESS) for command in commands)
    return [_AFTER_SUCCESS + command if index else command for index, command in enumerate(bare)]


def advice(commands: Sequence[str]) -> str:
    """Returns what a reader of these commands should know about their safeguards, if anything."""
    return HOW_TO_RESTORE if any(f"mktemp {BACKUP_PREFIX}" in command for command in commands) else ""
