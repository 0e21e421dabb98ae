"""How drains share many channels."""

from collections import Counter

import pytest

from deliveries.worker.claiming import Claimer
from deliveries.worker.rotation import Rotation
from deliveries.worker.senders import Senders

CHANNELS = [f"ch_{number}" for number in range(400)]


def visits(slot, at_once, total):
    """While every channel always has more work."""
    rotation, seen = Rotation(slot, 2), Counter()
    rotation.add(CHANNELS)
    for _ in range(total // at_once):
        seen.update(visited := rotation.next_to_visit(at_once))
        rotation.remove(visited)
        rotation.add(visited)
    return seen


@pytest.mark.parametrize("at_once", [1, 7, 100])
def test_two_drains_visit_every_channel_and_few_in_common(at_once):
    first, second = (visits(slot, at_once, 700) for slot in (0, 1))
    together = first + second
    assert (len(together), max(together.values()) - min(together.values()) <= 2) == (400, True)
    assert len(first.keys() & second.keys()) == 70


@pytest.mark.parametrize("at_once", [1, 7, 100])
def test_a_drain_alone_starves_no_channel(at_once):
    assert len(visits(0, at_once, 4900)) == 400


@pytest.mark.parametrize("slot", [0, 1])
def test_a_drain_with_room_claims_from_every_channel(api, receiver, slot):
    api.endpoint(*[receiver().url] * 8)
    api.publish()
    assert len(Claimer(slot, 2).claim(Senders(8, lambda: None))) == 8
