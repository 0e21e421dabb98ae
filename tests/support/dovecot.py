"""Debian's Dovecot on loopback, with folders of its own and one user."""

import imaplib
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.receivers import free_port, wait_until

USERNAME, PASSWORD = "capture@example.com", "pass wörd"

_CONFIGURATION = """\
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = imap
listen = 127.0.0.1
ssl = no
auth_failure_delay = 0
mail_location = maildir:{folder}/home/mail
mail_fsync = never
passdb {{
  driver = passwd-file
  mechanisms = plain
  args = {folder}/users
}}
userdb {{
  driver = static
  args = uid=nobody gid=nogroup home={folder}/home
}}
service anvil {{
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""
_TLS = "ssl = yes\nssl_cert = <{folder}/tls.pem\nssl_key = <{folder}/tls.pem\n"
_OAUTH = """\
auth_mechanisms = plain xoauth2
passdb {{
  driver = oauth2
  mechanisms = xoauth2
  args = {folder}/oauth
}}
"""


@dataclass
class Dovecot:
    port: int
    tls_port: int
    folder: Path

    @property
    def settings(self):
        """A connection's, as the API takes them."""
        where = {"imap_host": "127.0.0.1", "imap_port": self.port, "imap_security": "none"}
        return where | {"imap_username": USERNAME, "imap_password": PASSWORD}

    @contextmanager
    def client(self):
        with imaplib.IMAP4("127.0.0.1", self.port, timeout=30) as client:
            client.authenticate("PLAIN", lambda _: f"\0{USERNAME}\0{PASSWORD}".encode())
            yield client

    def add(self, *mails, at=None):
        with self.client() as client:
            for mail in mails:
                assert client.append("INBOX", None, at, mail)[0] == "OK"

    def flags(self):
        with self.client() as client:
            client.select(readonly=True)
            return client.fetch("1:*", "FLAGS")[1]


@contextmanager
def dovecot(certificate=None, introspection_url=None):
    """With a certificate from trustme it speaks TLS, and with a URL to check tokens at, it takes XOAUTH2."""
    with tempfile.TemporaryDirectory(prefix="capture-dovecot-") as name:
        server = Dovecot(free_port(), free_port() if certificate else 0, folder := Path(name))
        folder.chmod(0o755)
        (folder / "home").mkdir()
        shutil.chown(folder / "home", "nobody")
        (folder / "users").write_text(f"{USERNAME}:{{PLAIN}}{PASSWORD}\n")
        (folder / "oauth").write_text(
            f"introspection_mode = post\nintrospection_url = {introspection_url}\n"
            "active_attribute = active\nactive_value = true\n"
        )
        if certificate:
            certificate.private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
        text = _CONFIGURATION + _TLS * bool(certificate) + _OAUTH * bool(introspection_url)
        (folder / "dovecot.conf").write_text(text.format(**vars(server)))

        def is_ready():
            assert process.poll() is None, "Dovecot stopped; its log says why"
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", server.port), 10) as opened:
                return opened.recv(4) == b"* OK"
            return False

        command = ["/usr/sbin/dovecot", "-F", "-c", folder / "dovecot.conf"]
        with subprocess.Popen(command, start_new_session=True) as process:
            try:
                wait_until(is_ready)
                yield server
            finally:
                process.terminate()
                print((folder / "log").read_text())
