"""How much input podfit takes. Each limit is well above what real clusters bring."""

from podfit.model.errors import InputError
from podfit.model.quantity import format_bytes

FILE_BYTES = 4 * 2**30
YAML_BYTES = 256 * 2**20
OBJECT_BYTES = 32 * 2**20
"""etcd stores at most 1.5 MiB an object by default."""
GZIP_GROWTH = 400
"""How many times its own size a gzip file may unpack to, once that is more than `GZIP_FREE_BYTES`."""
GZIP_FREE_BYTES = 64 * 2**20
NESTING = 200
ALIASED_VALUES = 5_000_000
"""How many values the aliases of one YAML file may stand for, in all."""


def check_bytes(size: int, most: int, what: str) -> None:
    if size > most:
        raise InputError(f"is larger than {format_bytes(most)}B, the limit for {what}.")


def too_deep() -> InputError:
    return InputError(f"is nested deeper than the limit of {NESTING} levels.")
