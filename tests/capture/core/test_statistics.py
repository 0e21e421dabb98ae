import pytest
from django.db import connection

from capture.core.db.statistics import ESTIMATES
from deliveries.models import Delivery, Status, with_status

pytestmark = [pytest.mark.django_db, pytest.mark.skipif(connection.vendor != "sqlite", reason="It is about SQLite.")]


def test_every_estimate_is_of_an_index_that_exists():
    with connection.cursor() as cursor:
        assert dict(cursor.execute("SELECT idx, stat FROM sqlite_stat1").fetchall()) == ESTIMATES


@pytest.mark.parametrize("status", [Status.SUCCEEDED, Status.FAILED])
def test_the_deliveries_of_a_few_messages_are_found_by_those(status):
    deliveries = Delivery.objects.filter(with_status(status), environment=1, message__in=["a", "b", "c"])
    assert "(message_id=?)" in deliveries.explain()
