from capture.core.db import portions
from messages_app.models import Message


def test_a_portion_ends_at_so_many_bytes_or_rows(api, monkeypatch):
    monkeypatch.setattr(portions, "MOST_BYTES", 100)
    monkeypatch.setattr(portions, "MOST_ROWS", 5)
    ids = [api.publish(payload=text)["id"] for text in ["x" * 200, "x" * 60, "x" * 30, "x" * 30, "", "", ""]]
    ids.append("msg_removed")
    assert list(portions.portions(Message, ids, "payload")) == [ids[:1], ids[1:3], ids[3:5], ids[5:]]
