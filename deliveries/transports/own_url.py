"""The connection of a channel that has a URL of its own, and the ways in which it can log in there."""

from collections.abc import Iterator
from dataclasses import replace

from deliveries.transports.kind import ChannelConfig, ConnectionKind, Setting, Settings
from deliveries.transports.outbound import oauth, pem
from deliveries.transports.outbound.clients import Client
from deliveries.transports.outbound.validation import clean_headers, clean_secret, clean_url, origin_of

_TOKEN_URL, _CERTIFICATE, _KEY, _AUTHORITY = "oauth2.token_url", "client_certificate", "client_key", "ca_certificate"

_OAUTH = [
    Setting(
        _TOKEN_URL,
        "Token URL",
        clean_url,
        place=origin_of,
        help_text="Only if the receiver wants an OAuth token. It is fetched from here, with the client id and secret.",
    ),
    Setting("oauth2.client_id", "Client id", clean_secret, required_with=_TOKEN_URL),
    Setting("oauth2.client_secret", "Client secret", clean_secret, required_with=_TOKEN_URL, is_needed_after_move=True),
    Setting("oauth2.scope", "Scope", clean_secret, help_text="If the provider needs any, with spaces between them."),
    Setting("oauth2.audience", "Audience", clean_secret, help_text="If the provider needs one, as Auth0 does."),
]
_IDENTITY = [
    Setting(
        _CERTIFICATE,
        "Client certificate",
        pem.clean_chain,
        required_with=_KEY,
        help_text="As PEM, with any intermediate certificates. It may hold the key too.",
    ),
    Setting(
        _KEY,
        "Client key",
        pem.clean_key,
        required_with=_CERTIFICATE,
        is_needed_after_move=True,
        goes_to=("url", _TOKEN_URL),
        help_text="As PEM, without a passphrase.",
    ),
]


def client_of(channel: ChannelConfig) -> Client:
    get = channel.settings.get
    return Client(channel.set_by_customer, get(_CERTIFICATE, ""), get(_KEY, ""), get(_AUTHORITY, ""))


def credentials_of(channel: ChannelConfig) -> oauth.Credentials | None:
    if not channel.settings.get(_TOKEN_URL):
        return None
    given = {each.name.removeprefix("oauth2."): channel.settings[each.name] for each in _OAUTH}
    return oauth.Credentials(**given, client=client_of(channel), is_stored=False)


def _arrange(entered: Settings) -> Settings:
    """One text may hold both the certificate and its key, and the key is removed with the certificate."""
    certificate, key = entered.get(_CERTIFICATE), entered.get(_KEY)
    if certificate is not None and not key and (not certificate or pem.has_key(certificate)):
        return {**entered, _KEY: certificate}
    if key and not certificate and pem.has_certificate(key):
        return {**entered, _CERTIFICATE: key}
    return entered


def _faults(settings: Settings) -> Iterator[tuple[str, str]]:
    if not settings[_TOKEN_URL]:
        if any(settings[each.name] for each in _OAUTH):
            yield _TOKEN_URL, "Enter this to log in by OAuth, or else remove the other OAuth settings."
    elif "authorization" in map(str.lower, settings["headers"]):
        yield "headers", "OAuth sets the header Authorization. Enter the headers without it."
    if settings[_KEY] and (fault := pem.identity_fault(settings[_CERTIFICATE], settings[_KEY])):
        yield _KEY, fault


OWN_URL = ConnectionKind(
    "http",
    "HTTP",
    [
        Setting("url", "URL", clean_url, is_required=True, is_secret=True, place=origin_of),
        Setting(
            "headers", "Headers", clean_headers, takes=dict, is_secret=True, is_needed_after_move=True, goes_to=("url",)
        ),
        *(replace(each, is_secret=True, section="OAuth login") for each in _OAUTH),
        *(replace(each, is_secret=True, has_lines=True, section="Mutual TLS") for each in _IDENTITY),
        Setting(
            _AUTHORITY,
            "Authority's certificate",
            pem.clean_authorities,
            is_secret=True,
            has_lines=True,
            section="Private authority",
            help_text="As PEM. It is trusted for this URL, beside the usual authorities.",
        ),
    ],
    arrange=_arrange,
    faults=_faults,
)
