"""`make bench` prints the figures of docs/performance.md. `make bench ARGS="peer publish"` runs only those."""

import argparse

from tests.benchmarks import browsing, costs, databases, draining, features, peer, publishing, upgrading
from tests.benchmarks.rig import Rig

PARTS = {
    "peer": peer.side_by_side,
    "drain": draining.against_baselines,
    "harder": draining.harder_cases,
    "session": databases.one_session,
    "backup": databases.beside_a_backup,
    "latency": publishing.idle_latency,
    "publish": publishing.throughput,
    "customers": publishing.among_many_customers,
    "sqlite": publishing.beside_a_drain_on_sqlite,
    "cost": costs.per_delivery,
    "history": browsing.long_history,
    "features": features.at_ten_times,
    "large": draining.large_payloads,
    "wide": draining.wide_payloads,
    "attachment": draining.attachment_to_many,
    "upgrade": upgrading.from_the_first_release,
    "soak": draining.soak,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
parser.add_argument("--rounds", type=int, default=3, help="how often each pair is measured")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")

with Rig(options.rounds) as rig:
    print("| Measure | Result |\n|---|---|")
    for name in options.parts or PARTS:
        PARTS[name](rig)
