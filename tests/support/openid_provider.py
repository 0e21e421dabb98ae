"""A real OpenID provider, django-oauth-toolkit, in a process of its own. It requires PKCE and the redirect URI."""

import json
import os
import ssl
import subprocess
import sys
import threading
from pathlib import Path
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

import trustme

CLIENT_ID, CLIENT_SECRET = "capture", "s3cret+with/odd=characters%41"
PASSWORD = "the provider's password"
PEOPLE = ["ada", "bob"]

LOGIN_PAGE = """<!doctype html><title>Provider</title><link rel="icon" href="data:,">
<form method="post">{% csrf_token %}{{ form }}<button>Sign in</button></form>"""


class OpenIdProvider:
    def __init__(self, folder, redirect_uri):
        self.folder, self.authority = folder, folder / "authority.pem"
        with (folder / "provider.log").open("w") as log:
            command = [sys.executable, "-m", __name__, folder, redirect_uri]
            self._process = subprocess.Popen(
                command, cwd=Path(__file__).parents[2], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
        ports = self._process.stdout.readline().decode().split()
        assert ports, (folder / "provider.log").read_text()
        self.issuer, self.tls_issuer = f"http://127.0.0.1:{ports[0]}/o", f"https://127.0.0.1:{ports[1]}/o"

    def describe(self, person, only_in_userinfo=False, **claims):
        """What the directory says about them from now on."""
        entry = {"only_in_userinfo": only_in_userinfo, "claims": {"preferred_username": person} | claims}
        (self.folder / f"{person}.json").write_text(json.dumps(entry))

    def close(self):
        self._process.communicate(timeout=30)


def _configure(folder):
    import django
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa
    from django.conf import settings

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    apps = ["auth", "contenttypes", "sessions"]
    loader = ("django.template.loaders.locmem.Loader", {"registration/login.html": LOGIN_PAGE})
    settings.configure(
        SECRET_KEY=os.urandom(32).hex(),
        ALLOWED_HOSTS=["127.0.0.1"],
        ROOT_URLCONF=__name__,
        INSTALLED_APPS=[*(f"django.contrib.{app}" for app in apps), "oauth2_provider"],
        MIGRATION_MODULES=dict.fromkeys([*apps, "oauth2_provider"]),
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / "provider.sqlite3"}},
        TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "OPTIONS": {"loaders": [loader]}}],
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        CSRF_COOKIE_NAME="provider_csrf",
        OAUTH2_PROVIDER={
            "OIDC_ENABLED": True,
            "OIDC_RSA_PRIVATE_KEY": key.decode(),
            "PKCE_REQUIRED": True,
            "SCOPES": {"openid": "", "profile": "", "email": ""},
            "OAUTH2_VALIDATOR_CLASS": f"{__name__}.Directory",
        },
    )
    django.setup()


def _directory(folder):
    from oauth2_provider.oauth2_validators import OAuth2Validator

    def entry(request):
        return json.loads((folder / f"{request.user.username}.json").read_text())

    class Directory(OAuth2Validator):
        oidc_claim_scope = None

        def get_additional_claims(self, request):
            return {} if entry(request)["only_in_userinfo"] else entry(request)["claims"]

        def get_userinfo_claims(self, request):
            return super().get_userinfo_claims(request) | entry(request)["claims"]

    return Directory


def _register(redirect_uri):
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from oauth2_provider.models import Application

    call_command("migrate", run_syncdb=True, verbosity=0)
    for name in PEOPLE:
        User.objects.create_user(name, password=PASSWORD)
    Application.objects.create(
        client_id=CLIENT_ID,
        client_secret=CLIENT_SECRET,
        client_type="confidential",
        authorization_grant_type="authorization-code",
        algorithm="RS256",
        redirect_uris=redirect_uri,
        skip_authorization=True,
    )


def _urls():
    from django.contrib.auth.views import LoginView
    from django.urls import include, path

    return [path("accounts/login/", LoginView.as_view()), path("o/", include("oauth2_provider.urls"))]


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


def _serve(folder):
    """On two ports, one with TLS, until standard input closes."""
    from django.core.wsgi import get_wsgi_application

    site, authority, tls = get_wsgi_application(), trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.cert_pem.write_to_path(folder / "authority.pem")
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    plain, secure = (make_server("127.0.0.1", 0, site, _Server) for _ in range(2))
    secure.socket, secure.base_environ["HTTPS"] = tls.wrap_socket(secure.socket, server_side=True), "on"
    for server in (plain, secure):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    print(plain.server_port, secure.server_port, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _folder = Path(sys.argv[1])
    _configure(_folder)
    Directory = _directory(_folder)
    urlpatterns = _urls()
    _register(sys.argv[2])
    _serve(_folder)
