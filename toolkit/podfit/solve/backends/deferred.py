"""Z3 and HiGHS, imported on first use, since `fit` and a `check` that packing settles need neither."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["highspy", "z3"]


class _Deferred:
    """Stands for a module. `importlib.util.LazyLoader` would show one thread a module that another has half run."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        setattr(self, attribute, value := getattr(import_module(self._name), attribute))
        return value


if TYPE_CHECKING:
    import highspy
    import z3
else:
    highspy, z3 = _Deferred("highspy"), _Deferred("z3")
