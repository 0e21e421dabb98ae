from cryptography.fernet import Fernet
from standardwebhooks import Webhook

from tests.support.receivers import wait_until


def test_a_wrong_or_missing_key_stops_start_up_with_one_sentence(install):
    capture = install().set_up()
    key_file = capture.folder / "data" / "encryption.key"

    def complaint(command):
        done = capture.command(command, *([] if command == "worker" else ["--bind", capture.bind]), check=False)
        assert (done.returncode, done.stdout) == (1, "")
        [sentence] = done.stderr.splitlines()
        return sentence

    key_file.write_bytes(Fernet.generate_key())
    for command in ("run", "web", "worker"):
        assert "is not the one that this database's secrets were stored with" in complaint(command)
    key_file.unlink()
    assert "The encryption key is missing" in complaint("run")
    assert not key_file.exists()
    capture.variables["CAPTURE_ENCRYPTION_KEYS"] = "hunter2"
    assert complaint("worker") == "CAPTURE_ENCRYPTION_KEYS does not hold a Fernet key (32 bytes in base64)."


def test_the_key_is_rotated_while_capture_runs(capture, receiver):
    hook = receiver()
    capture.start("run")
    capture.endpoint(hook.url)
    capture.command("rotatekey")
    capture.command("rotatekey", "--retire")
    capture.endpoint(hook.url)
    capture.publish([1])
    wait_until(lambda: len(capture.deliveries("succeeded")) == 2)
    assert "key" not in capture.log.read_text()
    capture.command("rotatekey", "--retire")  # It opens every secret with the new key alone.


def test_settings_replaced_secrets_and_first_answers_outlive_the_old_key(capture, receiver):
    hook, proof = receiver(), {"Authorization": "Bearer first-secret"}
    body = {"name": "Billing", "channels": [{"kind": "webhook", "url": hook.url, "headers": {"X-Token": "t0ken"}}]}

    def create():
        return capture.request("POST", "/api/endpoints", json=body, headers={"Idempotency-Key": "once"}).json()

    web = capture.start("web")
    endpoint = create()
    capture.post(f"/api/endpoints/{endpoint['id']}/rotate-secret")
    source = capture.post("/api/sources", {"name": "Cron", "provider": "generic", "secret": "first-secret"})
    capture.post(f"/api/sources/{source['id']}/rotate-secret", {"secret": "second-secret"})
    web.terminate()  # It still has the old key in memory.
    web.wait(90)
    capture.command("rotatekey")
    capture.command("rotatekey", "--retire")

    capture.start("run")
    assert create() == endpoint
    assert capture.request("POST", f"/in/{source['id']}", json={"n": 1}, headers=proof).status_code == 202
    [request] = wait_until(lambda: hook.received)
    assert Webhook(endpoint["secret"]).verify(request.body, request.headers) == {"n": 1}
    assert request.headers["x-token"] == "t0ken"


def test_the_deployment_check_is_clean_with_an_https_public_url(install):
    capture = install(CAPTURE_PUBLIC_URL="https://capture.example.com")
    assert "no issues" in capture.command("check", "--deploy", "--fail-level", "WARNING").stdout
