"""`make bench`: prints the tables of docs/performance.md. Name sections to run only those."""

import argparse
import os
from importlib import import_module

from tests.benchmarks.harness import WITHOUT_PEERS
from tests.support.needs import shared_folder

# A section is a function of this folder that takes the shared folder and prints its table.
SECTIONS = {
    "trace": "placing.trace",
    "verdicts": "placing.verdicts",
    "scheduler": "placing.scheduler",
    "questions": "placing.questions",
    "size": "placing.size",
    "hard": "placing.hard",
    "groups": "racks.section",
    "packing": "packing.section",
    "mig": "mig.section",
    "room": "room.section",
    "remedies": "remedies.section",
    "displacing": "displacing.section",
    "waves": "waves.section",
    "tainting": "tainting.section",
    "timeouts": "timeouts.section",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--without-peers", action="store_true", help="time only podfit")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}: choose from {', '.join(SECTIONS)}")
    if options.without_peers:
        os.environ[WITHOUT_PEERS] = "yes"
    for name in options.sections or SECTIONS:
        module, function = SECTIONS[name].split(".")
        getattr(import_module(f"tests.benchmarks.{module}"), function)(shared_folder())
