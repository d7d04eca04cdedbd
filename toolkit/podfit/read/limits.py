"""How much input podfit takes. Each limit is well above what real clusters bring."""

from podfit.model.errors import InputError
from podfit.model.quantity import format_bytes

FILE_BYTES = 2 * 2**30


def check_bytes(size: int, most: int, what: str) -> None:
    if size > most:
        raise InputError(
            f"is larger than {format_bytes(most)}B, the limit for {what}. "
            "`podfit snapshot` saves a cluster in far less."
        )
