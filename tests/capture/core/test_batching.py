"""Statements that share a round trip."""

import pytest
from django.db import IntegrityError, connection, transaction

from capture.core.db import bulk
from capture.core.db.connecting import batched
from deliveries.models import Allowance

pytestmark = pytest.mark.django_db(transaction=True)
AWKWARD = "100% '; --\\ $1 %s é"


def stored():
    return sorted(Allowance.objects.values_list("pk", flat=True))


def add(*names):
    bulk.insert([Allowance(pk=name) for name in names])


def test_a_query_sees_what_was_sent_before_it_and_gets_its_own_answer():
    with batched(), transaction.atomic():
        add(AWKWARD)
        assert Allowance.objects.filter(pk__startswith="100%").update(advice=AWKWARD) == 1
        add("2")
        assert stored() == [AWKWARD, "2"]
        add("3")
    connection.close()
    assert stored() == [AWKWARD, "2", "3"]


def test_a_late_error_undoes_its_transaction_and_leaves_the_connection_usable():
    def add_twice():
        with batched(), transaction.atomic():
            add("a")
            add("a")

    for _ in range(2):
        with pytest.raises(IntegrityError):
            add_twice()
    with batched():
        add("b")
    assert stored() == ["b"]


def test_a_rollback_keeps_the_transaction_before_it():
    with batched():
        for name in "ab":
            with transaction.atomic():
                add(name)
                transaction.set_rollback(name == "b")
    assert stored() == ["a"]


def test_what_follows_a_commit_does_not_run_if_that_fails():
    followed = []

    def fail():
        with batched(), transaction.atomic():
            transaction.on_commit(lambda: followed.append(True))
            add("a", "a")

    with pytest.raises(IntegrityError):
        fail()
    assert (followed, stored()) == ([], [])
