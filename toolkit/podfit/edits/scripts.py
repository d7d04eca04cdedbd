"""Lists of commands, made ready for users: each names its cluster, and a script of them stops at a failure.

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

_QUOTED_OR_PROGRAM = re.compile(
    r"""'[^']*'|"[^"]*"|<<'EOF'\n.*|(?P<program>(?:^\s*|[|&{] |\$\()kubectl)(?! --context=| --kubeconfig=)""",
    re.DOTALL | re.MULTILINE,
)


def runnable(store: Store, commands: Iterable[str]) -> list[str]:
    """Returns the commands as users get them. `with_changes` does this for every edit."""
    return [addressed(store, command) for command in commands]


def addressed(store: Store, command: str) -> str:
    """Returns the command with each call of kubectl directed at the cluster that the objects were read from."""
    if store.origin is None:
        return command
    options = {"kubeconfig": store.origin.kubeconfig, "context": store.origin.context}
    flags = "".join(f" --{name}={shlex.quote(value)}" for name, value in options.items() if value)
    return _QUOTED_OR_PROGRAM.sub(lambda found: found[0] + (flags if found["program"] else ""), command)


def chained(commands: Sequence[str]) -> tuple[str, ...]:
    """Returns the lines of a script in which each command runs only if the one before it succeeded.

    Unlike `set -e`, `&&` cannot close the shell into which the script is pasted.
    """
    # Nothing may follow the last word of a here-document on its line.
    leading = (f"{{ {each}\n}} &&" if each.endswith("\nEOF") else f"{each} &&" for each in commands[:-1])
    return (*leading, *commands[-1:])


def script(commands: Sequence[str]) -> str:
    """Returns the commands as one, which stops at the first failure."""
    return "\n".join(chained(commands))


def indivisible(commands: tuple[str, ...]) -> tuple[str, ...]:
    """Returns an edit's commands as one if they delete anything, so that no way of running them skips a safeguard."""
    return (script(commands),) if _deletes(commands) else commands


def advice(commands: Sequence[str]) -> str:
    """Returns what a reader of these commands should know about their safeguards, if anything."""
    return HOW_TO_RESTORE if _deletes(commands) else ""


def _deletes(commands: Sequence[str]) -> bool:
    return any(f"mktemp {BACKUP_PREFIX}" in command for command in commands)
