"""A search that is stopped says "unknown" or raises, and leaves nothing running."""

import signal
import threading

import pytest

import podfit as pf
from podfit.model import clock
from podfit.rules import smt
from podfit.solve.backends.prover import Prover
from tests.support.random_clusters import random_cluster


def pigeonholes(holes=40):
    """Far beyond Z3, when written in clauses."""
    script = smt.Script()
    seats = [[script.boolean(f"{pigeon} in {hole}") for hole in range(holes)] for pigeon in range(holes + 1)]
    for pigeon, own in enumerate(seats):
        script.require(smt.any_of(own))
        for other in seats[:pigeon]:
            script.require(smt.all_of(smt.negate(smt.all_of(pair)) for pair in zip(own, other, strict=True)))
    prover = Prover(script)
    assert prover.check(effort=1_000) == "unknown"
    return prover


def solvers_running():
    return [
        thread for thread in threading.enumerate() if thread.name == "podfit-solver" and thread.is_alive()
    ]


def test_a_time_limit_a_cancel_and_ctrl_c_each_end_a_check():
    prover, stop = pigeonholes(), threading.Event()
    with pytest.raises(clock.OutOfTimeError), clock.time_limit(0.1):
        prover.check()
    threading.Timer(0.1, stop.set).start()
    with pytest.raises(clock.CancelledError), clock.time_limit(60), clock.cancelled_by(stop):
        prover.check()
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt), clock.time_limit(60):
        prover.check()
    for thread in solvers_running():
        thread.join(30)
    assert solvers_running() == []


class CountingClock:
    """Each look at it takes a second."""

    now = 0

    def monotonic(self):
        self.now += 1
        return self.now


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("method", ["auto", "exact"])
def test_wherever_the_time_runs_out_nothing_false_is_said(seed, method, monkeypatch):
    objects = random_cluster(seed, pending=(5, 7))
    truth, verdicts = pf.place(pf.from_objects(objects)), set()
    monkeypatch.setattr(clock, "time", CountingClock())
    for timeout in (0, 10, 25, 40, 60, 90, 140, 220, 400):
        cluster = pf.from_objects(objects)
        cluster = cluster.taint("n0", "soft:PreferNoSchedule") if timeout % 20 else cluster
        checked, best = (ask(cluster, method=method, timeout=timeout) for ask in (pf.check, pf.place))
        verdicts.add(checked.verdict)
        assert checked.verdict in ("unknown", "infeasible" if truth.unplaced else "feasible")
        assert min(checked.upper_bound, best.upper_bound) >= len(truth.placements)
        assert not best.optimal or len(best.unplaced) == len(truth.unplaced)
        assert repr(checked)
    assert "unknown" in verdicts
