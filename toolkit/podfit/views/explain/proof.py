"""What an optimising question says of its proof, its bound and its time-out."""


def proof_sentence(best: str, *, is_proved: bool, bound: str = "", is_timed_out: bool = True) -> str:
    """Returns what follows a sentence that gives a result. `best` is a superlative, such as "the fewest".

    `bound` is a sentence on what is proved where the result is not.
    """
    if is_proved:
        return f"That is proved {best}."
    return f"{_stopped(is_timed_out)} before that was proved {best}. {bound}".rstrip()


def proof_ending(best: str, *, is_proved: bool, bound: str = "") -> str:
    """Returns the same as the end of the sentence that gives the result."""
    return (
        f", which is proved {best}."
        if is_proved
        else f". {proof_sentence(best, is_proved=False, bound=bound)}"
    )


def undecided(sought: str, *, bound: str = "", is_timed_out: bool = True) -> str:
    """Returns the sentences for a search that has neither a result nor a proof that there is none."""
    return f"{_stopped(is_timed_out)} before {sought} was found or ruled out. {bound}".rstrip()


def at_least(amount: str) -> str:
    """Returns the sentence for a lower bound, such as "3 taints"."""
    return f"It takes at least {amount}."


def _stopped(is_timed_out: bool) -> str:
    return "The time ran out" if is_timed_out else "The search ended"
