"""Talking to the OpenID provider. Authlib does discovery, PKCE, state, nonce and the checks on the ID token."""

import logging
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import requests
from authlib.integrations.django_client import DjangoIntegration, DjangoOAuth2App, OAuthError
from authlib.integrations.requests_client import OAuth2Session
from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse
from requests.adapters import HTTPAdapter

from capture.core.identities import groups_in
from capture.core.origins import public_link
from deliveries.transports.outbound import proxy, sockets

logger = logging.getLogger(__name__)

# For connecting and for each read. A web thread waits meanwhile.
TIMEOUT_SECONDS = 5
_CODE = re.compile("[a-z_]{1,40}")


class ProviderError(Exception):
    """Its text is for the person who is logging in. The log has the details."""


@cache
def _tls_context() -> ssl.SSLContext:
    context = sockets.new_tls_context()
    context.sslsocket_class = ssl.SSLSocket  # The senders' socket class needs a send's deadline.
    return context


class _Adapter(HTTPAdapter):
    """Uses the proxy and the authorities that sends use. The operator chose this host, so it may be a private one."""

    def send(self, request: Any, *args: Any, **kwargs: Any) -> requests.Response:
        url = urlsplit(request.url)
        is_proxied = proxy.proxy_for(url.hostname, url.port or (443 if url.scheme == "https" else 80))
        proxies = {"all": settings.CAPTURE_OUTBOUND_PROXY} if is_proxied else {}
        return super().send(request, timeout=TIMEOUT_SECONDS, proxies=proxies)

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {**pool, "ssl_context": _tls_context()} if host["scheme"] == "https" else pool

    def cert_verify(self, *args: Any, **kwargs: Any) -> None:
        """The TLS context verifies."""


class _Session(OAuth2Session):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, trust_env=False, **kwargs)
        self.adapters.update({"http://": _Adapter(), "https://": _Adapter()})


class _Client(DjangoOAuth2App):
    client_cls = _Session


def _client() -> _Client:
    """Never cached, so that a provider's new keys work at once, and nobody is sent to a provider that is down."""
    scope = " ".join(dict.fromkeys(["openid", *settings.CAPTURE_OIDC_SCOPES]))
    return _Client(
        DjangoIntegration("oidc"),
        client_id=settings.CAPTURE_OIDC_CLIENT_ID,
        client_secret=settings.CAPTURE_OIDC_CLIENT_SECRET,
        server_metadata_url=f"{settings.CAPTURE_OIDC_ISSUER}/.well-known/openid-configuration",
        client_kwargs={"scope": scope, "code_challenge_method": "S256"},
        user_agent="Capture",
    )


def _details(error: Exception) -> dict[str, object]:
    """What the log may show. The error's text quotes URLs and replies, which can hold a token or the secret."""
    words = {"code": getattr(error, "error", ""), "claim": getattr(error.__cause__, "claim", "")}
    return {
        "error": type(error).__name__,
        "status_code": getattr(getattr(error, "response", None), "status_code", None),
        **{name: word for name, word in words.items() if _CODE.fullmatch(str(word))},
    }


@contextmanager
def _asking_provider(step: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Authlib raises whatever a malformed answer happens to cause.
        logger.warning("Single sign-on failed.", extra={"fields": {"step": step, **_details(error)}})
        if isinstance(error, requests.ConnectionError | requests.Timeout):
            cause = "Capture cannot reach the login provider."
        elif getattr(error, "error", None) == "access_denied":
            cause = "The login was cancelled, or the provider does not let you use Capture."
        else:
            cause = "The login provider refused Capture, or gave an answer that Capture cannot accept."
        raise ProviderError(f"{cause} An operator can find the details in Capture's log.") from None


def begin(request: HttpRequest, next_url: str, *, ask_again: bool) -> str:
    """Returns the provider's page. Each login has its own state in the session, so tabs do not disturb each other."""
    client, callback = _client(), public_link(reverse("sso-callback"), request)
    with _asking_provider("discovery"):
        login = client.create_authorization_url(callback, **({"prompt": "login"} if ask_again else {}))
    client.save_authorize_data(request, redirect_uri=callback, next=next_url, **login)
    return str(login["url"])


def next_url_of(request: HttpRequest) -> str | None:
    """None unless the request answers a login that this browser began and has not finished."""
    login = _client().framework.get_state_data(request.session, request.GET.get("state"))
    return login["next"] if login else None


def finish(request: HttpRequest) -> dict[str, Any]:
    """Returns the person's claims. Some providers keep all but the subject for their userinfo endpoint."""
    client, groups = _client(), settings.CAPTURE_OIDC_GROUPS_CLAIM
    with _asking_provider("token"):
        token = client.authorize_access_token(request)
        # Authlib puts the ID token's claims under "userinfo" once it has checked them.
        if "id_token" not in token or not token["userinfo"]["sub"]:
            raise OAuthError("no_id_token_with_a_subject")
        claims = dict(token["userinfo"])
        # Entra ID sends this in place of more than 200 groups.
        is_cut_short = groups in claims.get("_claim_names", {})
    if is_cut_short:
        raise ProviderError(
            "You are in more groups than the login provider will list, so Capture cannot tell which roles you have. "
            "An operator can have it list only the groups that are assigned to Capture."
        )
    is_whole = (not groups or groups_in(claims) is not None) and ("preferred_username" in claims or "email" in claims)
    if is_whole or "userinfo_endpoint" not in client.server_metadata:
        return claims
    with _asking_provider("userinfo"):
        return dict(client.userinfo(token=token)) | claims
