"""Kueue's admission equals a brute force over flavors and nodes that shares no code with it."""

import os
import random
from collections import Counter
from itertools import chain, combinations, product

import pytest

import podfit as pf
from tests.support import build
from tests.support import queues as k
from tests.workloads import operators

SEEDS = range(int(os.environ.get("PODFIT_SEEDS", "20")))
GPU = "example.com/gpu"
TOLERATION = {"key": "spot", "operator": "Exists"}
LABELS = {"a": {"pool": "a"}, "b": {"pool": "b"}, "any": {}, "fast": {"fast": "yes"}, "slow": {}}


class Twin:
    """A seeded cluster as plain data, with Kueue's sums made afresh for each request."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.nodes = {
            f"n{n}": (
                rng.randint(2, 6),
                {"pool": rng.choice("ab"), "fast": rng.choice(["yes", "no"])},
                rng.random() < 0.3,
            )
            for n in range(3)
        }
        self.tolerant = {name for name in LABELS if rng.random() < 0.4}
        self.parent = {
            "q": rng.choice([None, "left", "left"]),
            "r": rng.choice(["left", "top"]),
            "left": "top",
        }
        self.groups = {
            "cpu": rng.sample(["a", "b", "any"], rng.randint(1, 3)),
            GPU: rng.sample(["fast", "slow"], 2),
        }
        accounts = [(flavor, resource) for resource, flavors in self.groups.items() for flavor in flavors]
        self.quotas = {(x, a): self._quota(x) for x in ("q", "r", "left", "top") for a in accounts}
        self.used = Counter({(x, a): rng.choice([0, 0, 0, 1, 2, 5]) for x in "qr" for a in accounts})
        self.jobs = {
            "j": (rng.choice("qr"), [(rng.randint(1, 2), self._requests())]),
            "set": (rng.choice("qr"), [(1, self._requests()), (1, {"cpu": 1})]),
        }
        self.replica = rng.choice("qr"), self._requests()

    def _quota(self, holder):
        rng, nominal = self.random, self.random.randint(0, 5 if holder in "qr" else 1)
        limits = (rng.choice([None, rng.randint(0, 2)]), rng.choice([None, rng.randint(0, nominal)]))
        return (nominal, *(limits if self.parent.get(holder) else (None, None)))

    def _requests(self):
        return {"cpu": self.random.randint(1, 2)} | ({GPU: 1} if self.random.random() < 0.4 else {})

    def cluster(self, replicas):
        def quotas(holder):
            return [{f: {r: self.quotas[holder, (f, r)]} for f in own} for r, own in self.groups.items()]

        def pod(requests):
            return {"cpu": requests["cpu"], "extra": {GPU: requests[GPU]} if GPU in requests else {}}

        (to, [(size, requests)]), (set_to, [(_, worker), _]) = self.jobs.values()
        job_set = operators.job_set(1, 1, "set", **pod(worker))
        job_set["metadata"]["labels"] = {k.LABEL: set_to}
        used = {
            x: {f: {r: self.used[x, (f, r)]} for r, own in self.groups.items() for f in own} for x in "qr"
        }
        return k.cluster_of(
            [
                build.node(name, cpu, labels=labels, taints=["spot:NoSchedule"] * spot, extra={GPU: 2})
                for name, (cpu, labels, spot) in self.nodes.items()
            ],
            [k.flavor(f, own, tolerations=[TOLERATION] * (f in self.tolerant)) for f, own in LABELS.items()],
            *(k.queue(x, *quotas(x), used=used[x], cohortName=self.parent[x] or "") for x in "qr"),
            [k.cohort(x, *quotas(x), parent=self.parent.get(x, "")) for x in ("left", "top")],
            [k.job("j", size, to=to, **pod(requests)), job_set],
            k.serving("d", replicas, to=self.replica[0], **pod(self.replica[1])),
        )

    def _below(self, x):
        return [child for child, parent in self.parent.items() if parent == x]

    def _total(self, x, a):
        return self.quotas[x, a][0] + sum(self._total(c, a) - self._kept(c, a) for c in self._below(x))

    def _kept(self, x, a):
        return 0 if (limit := self.quotas[x, a][2]) is None else max(0, self._total(x, a) - limit)

    def _usage(self, x, a, used):
        return used[x, a] + sum(max(0, self._usage(c, a, used) - self._kept(c, a)) for c in self._below(x))

    def available(self, x, a, used):
        total, kept, usage = self._total(x, a), self._kept(x, a), self._usage(x, a, used)
        if not self.parent.get(x):
            return total - usage
        above, limit = self.available(self.parent[x], a, used), self.quotas[x, a][1]
        if limit is not None:
            above = min(above, total - kept - max(0, usage - kept) + limit)
        return max(0, kept - usage) + above

    def admits(self, sets, used, free=None, lifted=False):
        """Whether the pod sets, each `(queue, count, requests)`, get quota and, unless `free` is None, room."""
        if not sets:
            return True
        (to, count, requests), *rest = sets
        for flavors in product(*map(self.groups.get, requests)):
            charges = {(f, r): count * n for f, (r, n) in zip(flavors, requests.items(), strict=True)}
            if any(n > self.available(to, account, used) for account, n in charges.items()):
                continue
            after = used + Counter({(to, account): n for account, n in charges.items()})
            allowed = [
                name
                for name, (_, labels, spot) in self.nodes.items()
                if all(LABELS[f].items() <= labels.items() for f in flavors)
                and (lifted or not spot or self.tolerant.intersection(flavors))
            ]
            for homes in [()] if free is None else product(allowed, repeat=count):
                left = free and {
                    key: n - homes.count(key[0]) * requests.get(key[1], 0) for key, n in free.items()
                }
                if (not left or min(left.values()) >= 0) and self.admits(rest, after, left, lifted):
                    return True
        return False

    def fits(self, sets, lifted=False):
        free = {(name, r): n for name, own in self.nodes.items() for r, n in (("cpu", own[0]), (GPU, 2))}
        return self.admits(sets, self.used, free, lifted)

    def sets_of(self, name):
        to, sets = self.jobs[name]
        return [(to, *each) for each in sets]

    def replicas(self, count):
        return [(self.replica[0], 1, self.replica[1])] * count


@pytest.mark.parametrize("seed", SEEDS)
def test_the_most_pods_that_start_equal_brute_force(seed):
    twin = Twin(seed)
    cluster, units = (
        twin.cluster(2),
        [twin.sets_of("j"), twin.sets_of("set"), twin.replicas(1), twin.replicas(1)],
    )
    subsets = ([*chain(*some)] for size in range(5) for some in combinations(units, size))
    most = max(sum(count for _, count, _ in sets) for sets in subsets if twin.fits(sets))
    for method in ("auto", "exact"):
        answer = pf.place(cluster, pods=["default/j", "default/set", "default/d"], method=method)
        assert (len(answer.placements), answer.optimal) == (most, True), method


@pytest.mark.parametrize("seed", SEEDS)
def test_each_job_gets_the_status_that_brute_force_gives(seed):
    twin, name = Twin(seed), ("j", "set")[seed % 2]
    sets, cluster = twin.sets_of(name), twin.cluster(0)
    tests = {
        "admissible": twin.fits(sets),
        "room": twin.admits(sets, twin.used),
        "quota": twin.admits(sets, Counter()),
        "never": True,
    }
    answer = pf.check(cluster, pods=f"default/{name}")
    assert answer.queued["status"].to_list() == [next(status for status, holds in tests.items() if holds)]
    assert (answer.verdict == "feasible") == tests["admissible"]
    one = pf.fit(cluster, f"default/{name}")
    assert (one.verdict, one.queued["status"][0]) == (answer.verdict, answer.queued["status"][0])
    if tests["room"] and not tests["admissible"]:
        lifted = pf.taints_to_lift(cluster, pods=f"default/{name}")
        assert (lifted.verdict == "feasible") == twin.fits(sets, lifted=True)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_headroom_equals_brute_force(seed):
    twin = Twin(seed)
    cluster, count = twin.cluster(0), 0
    answer = pf.headroom(cluster, "default/d")
    while count < 4 and twin.fits(twin.replicas(count + 1)):
        count += 1
    assert (min(answer.count, 4), answer.optimal) == (count, True)
    [(to, size, requests)] = twin.sets_of("j")
    more = next((n for n in range(3) if not twin.fits([(to, size + n + 1, requests)])), 3)
    answer = pf.headroom(cluster, "default/j")
    assert (min(answer.count, 3), answer.optimal) == (more, True)


# Each row is a cohort tree, as {name: (parent, quota, usage)}, and what Kueue's own tests say is available.
@pytest.mark.parametrize(
    ("tree", "available"),
    [
        ({"c": ("", 10), "1": ("c", 10, 1), "2": ("c", (10, None, 9), 0.5)}, [28, 28.5]),
        ({"c": ("", 10), "1": ("c", 10, 31), "2": ("c", (10, 0, 0), 0)}, [0, 0]),
        (
            {"c": ("", 10), "1": ("c", 10, 20), "2": ("c", (10, 2), 10), "3": ("c", (10, None, 5), 6)},
            [4, 2, 4],
        ),
        ({"l": ("t", 10), "r": ("t", 10), "1": ("l", 10, 10), "2": ("r", (10, None, 0), 5)}, [20, 25]),
        (
            {
                "l": ("t", (10, 5)),
                "r": ("t", 10),
                "1": ("l", 10, 0),
                "2": ("l", (10, 5), 0),
                "3": ("r", 10, 0),
            },
            [35, 15, 50],
        ),
    ],
)
def test_what_is_available_agrees_with_kueue(tree, available):
    objects = [
        k.queue(name, k.cpus(red=quota), used=k.cpus(red=used[0]), cohortName=parent)
        if used
        else k.cohort(name, k.cpus(red=quota), parent=parent)
        for name, (parent, quota, *used) in tree.items()
    ]
    assert k.cluster_of(*objects).queues["available"].to_list() == available
