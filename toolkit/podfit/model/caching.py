"""A cache for a method, which lasts as long as its object."""

from collections.abc import Callable
from functools import cache, cached_property
from types import MethodType
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def cached_method(
    method: Callable[Concatenate[Any, Arguments], Result],
) -> "cached_property[Callable[Arguments, Result]]":
    """Gives each object its own `functools.cache` of the method. A cache on the class would keep every object alive."""
    return cached_property(lambda self: cast("Callable[Arguments, Result]", cache(MethodType(method, self))))
