"""OAuth 2 access tokens, by client credentials or a refresh token: fetched once, and kept until they near their end."""

import hashlib
import re
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import astuple, dataclass, field
from functools import cached_property
from http import HTTPStatus
from typing import ClassVar, NamedTuple, TypeVar
from urllib.parse import quote_plus, urlencode

import msgspec

from deliveries.transports.outbound import http
from deliveries.transports.outbound.clients import STAFF, Client, basic_auth
from deliveries.transports.outcomes import Blame, Cause, SendError, shortage

T = TypeVar("T")

FETCH_SECONDS = 15
# For a token whose lifetime is not given, and the most that is believed.
USUAL_LIFE_SECONDS, LONGEST_LIFE_SECONDS = 3600, 86_400
MARGIN_SECONDS = 300
MAX_KNOWN = 10_000

_HEADERS = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
# It goes into a header or a command as it is.
_PRINTABLE = re.compile(r"[!-~]+")
# RFC 6749, 5.2.
_ADVICE = {
    "invalid_client": "check the client id and the client secret, which may have expired",
    "invalid_grant": "the refresh token has expired or was revoked; enter a new one",
    "invalid_scope": "check the scope",
    "unauthorized_client": "check the client id, and that the client may use this kind of grant",
    "unsupported_grant_type": "it does not take this kind of grant; check whether it needs a refresh token",
    # Auth0's, for a wrong secret and for a wrong audience.
    "access_denied": "check the client id, the client secret and the audience",
}
# A server gives these once it knows who the client is.
_PAST_THE_LOGIN = {"invalid_grant", "invalid_scope", "unsupported_grant_type"}


@dataclass(frozen=True, repr=False)
class Credentials:
    token_url: str
    client_id: str
    client_secret: str
    # Without one, the grant is that of client credentials.
    refresh_token: str = ""
    scope: str = ""
    audience: str = ""
    client: Client = STAFF
    # Otherwise each process gets its own tokens, and a slow token URL holds no connection to the database.
    is_stored: bool = True

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(msgspec.json.encode(astuple(self))).hexdigest()

    @property
    def grant(self) -> str:
        """The same for credentials that share a line of refresh tokens, which outlives a client secret."""
        return repr((self.token_url, self.client_id, self.refresh_token)) if self.refresh_token else self.fingerprint


@dataclass(frozen=True, repr=False)
class Token:
    access_token: str = ""
    renew_at: float = 0
    # The fingerprint of the credentials that got it.
    issued_to: str = ""
    # The newest, which takes the place of the one in the credentials.
    refresh_token: str = ""
    # Which of the ways to log in got it.
    login: int = 0


@dataclass(frozen=True)
class Need:
    credentials: Credentials
    # An access token that will not do.
    refused: str = field(default="", repr=False)

    def is_met_by(self, token: Token) -> bool:
        is_ours = token.issued_to == self.credentials.fingerprint
        return is_ours and token.access_token != self.refused and time.time() < token.renew_at


class Shared:
    # Gives the token that all processes share, and calls `fetch` in one of them if that does not meet the need. It is
    # set at start-up, because it uses the database.
    token_for: ClassVar[Callable[[Need], Token]]


_known = OrderedDict[Credentials, Token]()
_running: dict[Need, Future[Token]] = {}


def with_token(
    credentials: Credentials, use: Callable[[str], T], is_refusal: Callable[[T], bool], seconds: Callable[[], float]
) -> T:
    """Use an access token, and if that is refused, a new one. `seconds` gives the time that is left to wait for one."""
    token = access_token(Need(credentials), seconds())
    result = use(token)
    return use(access_token(Need(credentials, refused=token), seconds())) if is_refusal(result) else result


def xoauth2(username: str, token: str) -> str:
    """What a client says to log in by that SASL mechanism."""
    return f"user={username}\x01auth=Bearer {token}\x01\x01"


def access_token(need: Need, seconds: float) -> str:
    """Raises SendError. All who ask at once share one fetch."""
    if need.is_met_by(known := _known.get(need.credentials, Token())):
        return known.access_token
    new = Future[Token]()
    answer = _running.setdefault(need, new)
    if answer is new:
        try:
            # It goes on when its callers give up, since the reply may hold the only refresh token that still works.
            threading.Thread(target=_obtain, args=[need], name="oauth", daemon=True).start()
        except RuntimeError:
            _running.pop(need).set_exception(shortage("threads"))
    try:
        return answer.result(seconds).access_token
    except TimeoutError:
        raise SendError("The OAuth token URL gave no token in time.", Cause.TIMEOUT, blame=Blame.CHANNEL) from None


def _obtain(need: Need) -> None:
    try:
        # Another fetch may have ended since the caller looked.
        if not need.is_met_by(token := _known.get(need.credentials, Token())):
            token = Shared.token_for(need) if need.credentials.is_stored else fetch(need.credentials, token)
            _known[need.credentials] = token
        if len(_known) > MAX_KNOWN:
            _known.popitem(last=False)
    except Exception as error:
        _running.pop(need).set_exception(error)
    else:
        _running.pop(need).set_result(token)


class _Answer(msgspec.Struct):
    access_token: str = ""
    refresh_token: str | None = None
    expires_in: float | None = None
    error: str | None = None


class _Login(NamedTuple):
    form: dict[str, str]
    headers: dict[str, str]


def fetch(credentials: Credentials, last: Token) -> Token:
    """Raises SendError."""
    refresh_token = last.refresh_token or credentials.refresh_token
    form = {
        "grant_type": "refresh_token" if refresh_token else "client_credentials",
        "refresh_token": refresh_token,
        "scope": credentials.scope,
        "audience": credentials.audience,
    }
    asked_at = time.time()
    login, answer = _ask_each_way(credentials, form, last.login)
    life = min(answer.expires_in or USUAL_LIFE_SECONDS, LONGEST_LIFE_SECONDS)
    renew_at = asked_at + life - min(MARGIN_SECONDS, life / 5)
    newest = refresh_token and (answer.refresh_token or refresh_token)
    return Token(answer.access_token, renew_at, credentials.fingerprint, newest, login)


def _logins(credentials: Credentials) -> list[_Login]:
    """Servers take the secret in the body or by HTTP Basic, encoded as RFC 6749 says or not, and refuse two at once."""
    pair = credentials.client_id, credentials.client_secret
    basics = dict.fromkeys([":".join(map(quote_plus, pair)), ":".join(pair)] if credentials.client_secret else [])
    return [
        _Login({"client_id": credentials.client_id, "client_secret": credentials.client_secret}, {}),
        *(_Login({}, {"Authorization": basic_auth(each.encode())}) for each in basics),
    ]


def _ask_each_way(credentials: Credentials, form: dict[str, str], first: int) -> tuple[int, _Answer]:
    started, refusals = time.monotonic(), []
    for number, login in sorted(enumerate(_logins(credentials)), key=lambda each: each[0] != first):
        reply = _ask(credentials, form | login.form, login.headers, time.monotonic() - started)
        answer = reply.read_as(_Answer)
        if reply.status == HTTPStatus.OK and _PRINTABLE.fullmatch(answer.access_token):
            return number, answer
        refusals.append(_refusal(reply.status, answer))
        if reply.status not in (400, 401, 403) or answer.error in _PAST_THE_LOGIN:
            raise refusals[-1]
    raise refusals[0]


def _ask(credentials: Credentials, form: dict[str, str], headers: dict[str, str], seconds_used: float) -> http.Reply:
    try:
        return http.post(
            credentials.token_url,
            urlencode({name: value for name, value in form.items() if value}).encode(),
            _HEADERS | headers,
            FETCH_SECONDS,
            may_repeat=not form["refresh_token"],
            client=credentials.client,
            seconds_used=seconds_used,
        )
    except SendError as error:
        if error.outcome.blame == Blame.CAPTURE:
            raise
        reason = f"The OAuth token URL could not be reached. {error}"
        raise SendError(reason, error.outcome.cause or Cause.CONNECTION, blame=Blame.CHANNEL) from None


def _refusal(status: int, answer: _Answer) -> SendError:
    if status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        advice = "it cannot give one just now, and the settings may be right"
    else:
        advice = _ADVICE.get(answer.error or "", "check the token URL, the client id and the scope")
    reason = f"The OAuth token URL gave no token (HTTP {status}): {advice}."
    return SendError(reason, Cause.LOGIN_REFUSED, blame=Blame.CHANNEL)
