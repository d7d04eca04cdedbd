"""Minimum hitting sets: the edit space in which meeting every clause is all that it takes."""

from podfit.solve.optimize.edit_space import EditSpace, Verified
from podfit.solve.optimize.master import Option


class HittingSets(EditSpace[Option, None]):
    """Its limits are the clauses."""

    def verify(self, choice: frozenset[Option], rounds: int, hint: None) -> Verified[Option, None]:
        return Verified("feasible")
