from contextlib import closing

from tests.support.mailbox import Mailbox
from tests.support.oauth_provider import FIRST_REFRESH_TOKEN, Provider
from tests.support.receivers import wait_until


def test_a_refresh_token_that_works_once_survives_many_senders_and_a_restart(capture, receiver):
    provider, login = Provider(receiver), ("capture@example.com", "")
    with closing(Mailbox(login=login, provider=provider, auth_require_tls=False)) as server:
        capture.start("web")
        settings = server.settings | provider.settings | {"oauth_refresh_token": FIRST_REFRESH_TOKEN}
        members = [f"person{number}@example.com" for number in range(20)]
        channel = {"kind": "mail", "connection": capture.post("/api/connections", settings)["id"], "members": members}
        capture.post("/api/endpoints", {"name": "News", "channels": [channel]})
        for run in (1, 2):
            capture.publish([run])
            worker = capture.start("worker")
            wait_until(lambda run=run: len(capture.deliveries("succeeded")) == 20 * run)
            worker.terminate()
            worker.wait(60)
            assert len(provider.forms) == run
            provider.valid.clear()
