"""Compares budgets, admission and eviction timers with the real control plane, at length."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.conformance import admission, budgets, timers
from tests.support.control_plane import start_control_plane

PARTS = {"budgets": budgets, "admission": admission, "timers": timers}


def tally(comparisons):
    """Returns how often each thing was compared, and the disagreements."""
    found = list(comparisons)
    return Counter(what for what, *_ in found), [each for each in found if each[2] != each[3]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options, has_failed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as folder, start_control_plane(Path(folder)) as plane:
        for part in options.parts:
            counts, wrong = tally(
                PARTS[part].compare(plane, range(options.first, options.first + options.seeds))
            )
            print(*wrong, f"{part}: {len(wrong)} disagreements in {dict(sorted(counts.items()))}", sep="\n")
            has_failed |= bool(wrong)
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
