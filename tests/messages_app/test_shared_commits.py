"""Single publishes that arrive together are stored together, and each is answered as if it had come alone."""

import threading
from functools import partial

import pytest
from django.db import OperationalError, connection, transaction

from capture.core.db import grouping
from capture.core.db.locks import LockSpace, lock_names
from capture.core.models import Plan
from messages_app import publishing
from messages_app.models import Message
from tests.support.api import Api
from tests.support.receivers import wait_until
from tests.support.working import at_once

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def together(api, live, operator, monkeypatch):
    """Publishes the bodies as one group. Gives their answers, and the size of each transaction."""
    api.endpoint("https://hooks.example.com/in")

    def publish(*bodies, beside=(), store=publishing._single_publishes._work):
        sizes, before = [], grouping._Begun(1)
        groups = grouping.Grouping(lambda items: sizes.append(len(items)) or store(items))
        groups._last[live.pk] = before

        def post(client, body):
            return client.request("POST", "/api/messages", {"event_type": "invoice.paid", "payload": 1, **body})

        def let_go():
            wait_until(lambda: live.pk in groups._gathering and len(groups._gathering[live.pk].items) == len(bodies))
            before.ended.set()

        with monkeypatch.context() as patch:
            patch.setattr(grouping, "PATIENCE_SECONDS", 30)
            patch.setattr(publishing, "_single_publishes", groups)
            answers = at_once(*(partial(post, Api(operator, live), body) for body in bodies), let_go, *beside)
        return answers[: len(bodies)], sizes

    return publish


def test_each_gets_its_own_answer_from_one_transaction(together):
    answers, sizes = together(*({"payload": n, "session_id": "s"} for n in range(4)))
    assert sizes == [4]
    assert [Message.objects.get(pk=answer.json()["id"]).payload for answer in answers] == list("0123")


def test_a_repeat_in_the_group_is_stored_once(together):
    answers, sizes = together({"idempotency_key": "k"}, {"idempotency_key": "k"})
    assert (sizes, answers[0].json(), Message.objects.count()) == ([2], answers[1].json(), 1)


def test_only_the_one_at_fault_is_refused(api, together):
    api.publish(0, idempotency_key="used")
    answers, _ = together({"payload": 1}, {"idempotency_key": "used"}, {"payload": 2})
    assert [answer.status_code for answer in answers] == [202, 409, 202]
    assert sorted(Message.objects.values_list("payload", flat=True)) == list("012")


def test_the_monthly_limit_takes_as_many_as_fit(together):
    Plan.objects.update(monthly_limit=2)
    answers, _ = together({}, {}, {})
    assert (sorted(answer.status_code for answer in answers), Message.objects.count()) == ([202, 202, 429], 2)


def test_a_commit_whose_answer_is_lost_is_not_repeated(together):
    def store_and_lose_the_answer(items, store=publishing._single_publishes._work):
        store(items)
        raise OperationalError

    answers, sizes = together({}, {}, store=store_and_lose_the_answer)
    assert ([answer.status_code for answer in answers], sizes) == ([503, 503], [2])


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one lock for everything")
def test_only_the_one_that_needs_a_held_lock_waits_for_it(live, together):
    is_held, store = threading.Event(), publishing._single_publishes._work

    def hold_until_the_other_is_stored():
        with transaction.atomic():
            lock_names(LockSpace.IDEMPOTENCY, [(live.pk, "held")])
            is_held.set()
            wait_until(Message.objects.exists, 10)

    answers, sizes = together(
        {"idempotency_key": "held"},
        {},
        beside=[hold_until_the_other_is_stored],
        store=lambda items: is_held.wait(30) and store(items),
    )
    assert ([answer.status_code for answer in answers], sizes) == ([202, 202], [2, 1, 1])


def test_one_that_supersedes_has_a_transaction_of_its_own(api, monkeypatch):
    """Otherwise an alert's resolve would cancel the firing that came with it, which is meant to go out first."""
    monkeypatch.setattr(publishing, "_single_publishes", None)
    assert api.publish(supersedes_key="disk", source_kind="alerting")["status"] == "no_endpoint"
