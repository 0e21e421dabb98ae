import csv
import io
import re
import signal
from pathlib import Path

import requests

from tests.support.receivers import wait_until
from tests.support.screens import text_of


def log_in(demo, username, password):
    session = requests.Session()
    session.trust_env = False
    session.headers["Connection"] = "close"
    token = session.get(f"{demo.origin}/login").cookies["csrftoken"]
    page = session.post(
        f"{demo.origin}/login", {"username": username, "password": password, "csrfmiddlewaretoken": token}
    )
    assert "Published, 24 h" in text_of(page.text)
    return session


def test_the_demo_has_a_history_and_live_traffic_and_leaves_nothing_behind(install, tmp_path):
    demo = install(TMPDIR=str(tmp_path))
    process = demo.start("demo")
    [password] = re.findall(r"password (\S+)", demo.log.read_text())
    usernames = re.findall(r"^  (\w+) ", demo.log.read_text(), re.MULTILINE)
    sessions = {username: log_in(demo, username, password) for username in usernames}
    assert len(sessions) == 5

    def deliveries(username="admin", **query):
        text = sessions[username].get(f"{demo.origin}/deliveries.csv", params=query).content.decode("utf-8-sig")
        return list(csv.DictReader(io.StringIO(text)))

    history = deliveries()
    assert {row["status"] for row in history} >= {"succeeded", "failed", "skipped", "cancelled", "pending", "deferred"}
    assert {row["channel"] for row in history} >= {
        "Ledger",
        "#wins",
        "Finance chat",
        "#incidents",
        "Finance mail",
        "Pager",
    }
    assert "The mail bounced (5.1.1)" in sessions["admin"].get(f"{demo.origin}/failed").text
    assert len({row["source_kind"] for row in history}) == 5
    assert len({row["created_at"][:10] for row in history}) >= 29
    assert {row["target"] for row in deliveries("partner")} == {"Partner CRM"}
    wait_until(
        lambda: any(row["id"] > history[0]["id"] and row["attempts"] != "0" for row in deliveries(range="24h")), 90
    )

    [code] = [row for row in history if row["channel"] == "Code mail"]
    wait_until(lambda: "has been erased" in sessions["admin"].get(f"{demo.origin}/deliveries/{code['id']}").text)
    wait_until(lambda: [row["status"] for row in deliveries(q="buyer@example.com")] == ["succeeded"])

    assert len(demo.running()) > 1
    assert list(tmp_path.glob("capture-demo-*"))
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    wait_until(lambda: not demo.running())
    assert not list(tmp_path.glob("capture-demo-*"))
    assert not Path(demo.variables["CAPTURE_DATA_DIR"]).exists()
    assert "Traceback" not in demo.log.read_text()
