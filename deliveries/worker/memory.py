"""Bounding the bytes that a drain has in flight, since each send makes its own copies of a payload.

A message's sends share one copy of its attachments, so those count once.
"""

from collections.abc import Iterable

from deliveries.models import Delivery
from deliveries.queue.claims import Due

KIB, MIB = 1024, 1024 * 1024
# Small sends have their own budget, so they never wait behind large ones. Beyond it, a channel gets only one.
SMALL_PAYLOAD, SMALL_BUDGET = 32 * KIB, 6 * MIB
# Beyond the shared budget, a channel gets only one large send, so that hanging channels cannot take the whole.
SHARED_BUDGET, WHOLE_BUDGET = 12 * MIB, 36 * MIB


class Memory:
    def __init__(self, held: Iterable[Delivery]) -> None:
        self._used = 0
        self._users: set[str] = set()
        self._used_by_small = 0
        self._small_users: set[str] = set()
        self._with_files_loaded: set[str] = set()
        self.turned_away: set[str] = set()
        for delivery in held:
            if _is_large(delivery):
                self._count(delivery)
            else:
                self._count_small(delivery)

    def admit(self, due: Iterable[Due]) -> list[Due]:
        return [each for each in due if (self._take(each) if _is_large(each) else self._take_small(each))]

    def _take_small(self, due: Due) -> bool:
        if self._used_by_small >= SMALL_BUDGET and due.channel_id in self._small_users:
            self.turned_away.add(due.channel_id)
            return False
        self._count_small(due)
        return True

    def _count_small(self, send: Delivery | Due) -> None:
        self._used_by_small += send.payload_bytes + send.attachment_bytes
        self._small_users.add(send.channel_id)

    def _take(self, due: Due) -> bool:
        if self._cost(due) and self._used >= (SHARED_BUDGET if due.channel_id in self._users else WHOLE_BUDGET):
            self.turned_away.add(due.channel_id)
            return False
        self._count(due)
        return True

    def _cost(self, send: Delivery | Due) -> int:
        payload = send.payload_bytes if send.payload_bytes > SMALL_PAYLOAD else 0
        return payload + (0 if send.message_id in self._with_files_loaded else send.attachment_bytes)

    def _count(self, send: Delivery | Due) -> None:
        self._used += self._cost(send)
        self._users.add(send.channel_id)
        if send.attachment_bytes:
            self._with_files_loaded.add(send.message_id)


def _is_large(send: Delivery | Due) -> bool:
    return send.payload_bytes > SMALL_PAYLOAD or send.attachment_bytes > SMALL_PAYLOAD
