"""An OAuth 2 token URL, as an answer for a Receiver."""

import json
import secrets
import time
from base64 import b64decode
from urllib.parse import parse_qsl, unquote_plus

from tests.support.receivers import Answer

CLIENT_ID, CLIENT_SECRET, FIRST_REFRESH_TOKEN = "capture-app", "s3cret+&=", "1//first-refresh"


class Provider:
    """It is the strictest kind: a refresh token works once, and the reply has the next."""

    def __init__(self, receiver, tls=None):
        self.valid, self.forms, self.seconds = set(), [], 0
        self.client_secret, self.refresh_token, self.expires_in = CLIENT_SECRET, FIRST_REFRESH_TOKEN, 3599
        # Where it takes the secret: "body", "basic" or "unencoded basic".
        self.login = "body"
        self.server = receiver(self._answer, tls)
        self.settings = {
            "oauth_token_url": f"{self.server.origin}/{secrets.token_hex(4)}/token",
            "oauth_client_id": CLIENT_ID,
            "oauth_client_secret": CLIENT_SECRET,
        }

    @property
    def oauth2(self):
        """For a channel."""
        return {name.removeprefix("oauth_"): value for name, value in self.settings.items()}

    def _client_in(self, request, form):
        if self.login == "body":
            return form.get("client_id"), form.get("client_secret")
        pair = b64decode(request.headers.get("authorization", "").removeprefix("Basic ")).decode().split(":", 1)
        return tuple(map(unquote_plus, pair) if self.login == "basic" else pair)

    def guard(self, request):
        """An answer for a receiver that wants one of its tokens."""
        return 204 if request.headers.get("authorization", "").removeprefix("Bearer ") in self.valid else 401

    def _answer(self, request):
        form = dict(parse_qsl(request.body.decode()))
        self.forms.append(form)
        time.sleep(self.seconds)
        if request.headers["content-type"] != "application/x-www-form-urlencoded":
            return _refusal(400, "invalid_request")
        if "authorization" in request.headers and "client_secret" in form:
            return _refusal(400, "invalid_request")
        if self._client_in(request, form) != (CLIENT_ID, self.client_secret):
            return _refusal(401, "invalid_client")
        answer = {"access_token": secrets.token_urlsafe(), "token_type": "Bearer", "expires_in": self.expires_in}
        if form["grant_type"] == "refresh_token":
            if form["refresh_token"] != self.refresh_token:
                return _refusal(400, "invalid_grant")
            answer["refresh_token"] = self.refresh_token = secrets.token_urlsafe()
        elif form["grant_type"] != "client_credentials":
            return _refusal(400, "unsupported_grant_type")
        self.valid.add(answer["access_token"])
        return Answer(200, json.dumps(answer).encode())

    def introspect(self, request):
        """For a mail server that asks whose token it was given."""
        is_valid = dict(parse_qsl(request.body.decode())).get("token") in self.valid
        return Answer(200, json.dumps({"active": is_valid, "email": "capture@example.com"}).encode())


def _refusal(status, error):
    return Answer(status, json.dumps({"error": error, "error_description": "QUOTED"}).encode())
