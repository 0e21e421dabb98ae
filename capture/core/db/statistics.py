"""Fixed statistics for SQLite's planner.

It assumes ten rows for any value of an index, and so would read a whole environment rather than look up a few ids.
ANALYZE would correct that, but what it finds in a new database misleads the planner once the tables have grown.
"""

from typing import Any

from django.db import connections, transaction

# The rows in each index, then for one value of its first column, of its first two, and so on.
# SQLite takes every table to have a million.
ESTIMATES = {
    "message_by_environment": "1000000 500000 1",
    "delivery_by_environment": "1000000 500000 1",
    "delivery_by_endpoint": "1000000 5000 1",
    "delivery_by_status": "10000 100 10 1",
    "delivery_retrying": "1000 2",
    "delivery_maybe_unsent": "1000 2",
    "endpoint_by_environment": "1000000 500000 1",
    "endpoint_choices": "1000000 500000 250000 10 1",
    "suppression_by_environment": "1000000 500000 1",
}


def describe_indexes(using: str, **kwargs: Any) -> None:
    """After each migration, since one that rebuilds a table drops its statistics."""
    if connections[using].vendor != "sqlite":
        return
    with transaction.atomic(using), connections[using].cursor() as cursor:
        cursor.execute("ANALYZE sqlite_master")  # Makes the table of statistics, and the second time loads it.
        for index, estimates in ESTIMATES.items():
            cursor.execute("DELETE FROM sqlite_stat1 WHERE idx = %s", [index])
            described = "SELECT tbl_name, name, %s FROM sqlite_master WHERE name = %s"
            cursor.execute(f"INSERT INTO sqlite_stat1 {described}", [estimates, index])
        cursor.execute("ANALYZE sqlite_master")
