"""What a mail server's reply means, and whose fault a refusal is.

The step does not tell: Postfix refuses a sender at RCPT, and Microsoft 365 after the mail. Nor do the codes alone:
5.7.1 stands for a sender, a relay or a recipient. So the reply's words are read too, though never shown.
"""

import re
from dataclasses import dataclass, replace
from enum import StrEnum

from deliveries.transports.outcomes import Blame, Cause, SendError, SuppressionCause, Verdict

Reply = tuple[int, bytes]

_ENHANCED_STATUS = re.compile(rb"[245]\.\d{1,3}\.\d{1,3}(?!\.?\d)")


class Step(StrEnum):
    CONNECTION = "the connection"
    TLS = "STARTTLS"
    LOGIN = "the login"
    TOKEN = "the OAuth login"  # noqa: S105
    SENDER = "the connection's from address"
    RECIPIENT = "the recipient"
    MAIL = "the mail"


@dataclass(frozen=True)
class _Rule:
    # Searched for in a reply as `_wording` gives it.
    pattern: str
    blame: Blame
    meaning: str = ""
    # What is refused, where that is not what the step asked for.
    about: Step | None = None


_ANY = ""
# Not as part of a host's name or a link.
_THE_WORD_RELAY = r"(?<![\w./-])relay(ing)?(?![\w-]|\.\w)"
_OFF = "password logins are switched off; have SMTP AUTH allowed for the mailbox, or log in by OAuth"
_NO_RELAY = "it does not relay for Capture; give the connection a login, or have the server trust Capture's address"
_CHECK_LOGIN = "check the connection's username and password"
_NOT_OUR_SENDER = "use one that this account may send from"
_OVER_QUOTA = _Rule(
    r"^... 5\.4\.5 |submissionquotaexceeded|daily [a-z ]*(quota|limit)",
    Blame.CHANNEL,
    "the account's sending quota is used up; wait for it to renew, or have it raised",
    Step.MAIL,
)

# The first rule that matches decides: these, and then the step's own.
_AT_EVERY_STEP = [
    _OVER_QUOTA,
    _Rule(r"^432 4\.7\.12 ", Blame.CHANNEL, "the account's password must be set anew", Step.LOGIN),
    _Rule(
        r"^(421|432) |^... 4\.(3\.[12]|4\.5|7\.28) |^4.*(sending rate|error: too (much mail|many \w+) from)",
        Blame.NOBODY,
        "it is busy, and asks Capture to slow down",
    ),
    _Rule(r"^... 5\.7\.30 .*basic auth", Blame.CHANNEL, _OFF, Step.LOGIN),
]
_WANTS_LOGIN = _Rule(
    r"^53[08] |^... 5\.7\.57 |not logged in|authentication (is )?required",
    Blame.CHANNEL,
    "it wants a login or TLS; check the connection's login and security",
    Step.LOGIN,
)
_ABOUT_A_MAIL = [
    _Rule(r"^4.*gr[ae]y.?list", Blame.MESSAGE, "it greylists, and takes mail on a later try"),
    _Rule(
        r"^... .\.(1\.[78]|7\.(2[367]|60)) |sender (address rejected|verify failed)|send ?as ?denied"
        r"|address is not verified|verified sender",
        Blame.CHANNEL,
        _NOT_OUR_SENDER,
        Step.SENDER,
    ),
    _Rule(r"^... 5\.2\.2 .*storedrv\.submission", Blame.CHANNEL, "the account's own mailbox is full; empty it"),
    _Rule(r"^... 5\.2\.25\d ", Blame.CHANNEL, "the account is throttled after repeated errors; fix their cause"),
    _Rule(r"^... .\.1\.(1|10) ", Blame.MESSAGE, "no such mailbox"),
    _Rule(r"^... .\.1\.2 ", Blame.MESSAGE, "no such domain"),
    _Rule(r"^... .\.1\.3 ", Blame.MESSAGE, "the address is malformed"),
    _Rule(r"^... .\.1\.6 ", Blame.MESSAGE, "the mailbox has moved"),
    _Rule(r"^... 5\.2\.1 ", Blame.MESSAGE, "the mailbox is disabled"),
    _Rule(r"^... .\.2\.2 ", Blame.MESSAGE, "the mailbox is full"),
    _Rule(r"^... .\.(2\.3|3\.4) ", Blame.MESSAGE, "the mail is too large"),
    _Rule(
        r"(client host|helo command) rejected|client host .* blocked",
        Blame.CHANNEL,
        "it does not take mail from Capture's host; give the connection a login, or have that host allowed",
        Step.CONNECTION,
    ),
    _Rule(rf"{_THE_WORD_RELAY}|rcpthosts|^... 5\.7\.(54|64) ", Blame.CHANNEL, _NO_RELAY, Step.MAIL),
    # Postfix says this of a bare `reject`, both at the end of its relay rules and for one listed recipient.
    _Rule(r"^... 5\.7\.1 .*access denied", Blame.CHANNEL, f"unless it bars this recipient, {_NO_RELAY}", Step.MAIL),
    _Rule(r"^... 4\.3\.", Blame.RECEIVER),
]
_POLICY = _Rule(r"^... 5\.7\.1 ", Blame.MESSAGE, "its policy forbids it")
_ONLY_IN_BOUNCES = [
    _Rule(r"^... 5\.7\.2[0-7] ", Blame.MESSAGE, "the sender is not authenticated; check SPF, DKIM and reverse DNS"),
    _Rule(r"^... 5\.7\.", Blame.MESSAGE, "the recipient's server has a policy that forbids it"),
    _Rule(r"^... 5\.4\.(4|310) ", Blame.MESSAGE, "no such domain"),
    _Rule(r"^4|^... 5\.4\.(7|3\d\d) ", Blame.MESSAGE, "the server gave up trying"),
]
_AT_STEP = {
    Step.CONNECTION: [
        _Rule(r"^5", Blame.CHANNEL, "check the connection's host and port, and that Capture's host is allowed"),
        _Rule(_ANY, Blame.RECEIVER),
    ],
    Step.TLS: [_Rule(_ANY, Blame.CHANNEL, "check the server's certificate, and the connection's security")],
    Step.LOGIN: [
        _WANTS_LOGIN,
        _Rule(r"^4", Blame.CHANNEL, "it cannot check logins just now, or has had too many; the password may be right"),
        _Rule(r"^... 5\.7\.14 |web browser", Blame.CHANNEL, "sign in to the account in a browser to unblock it"),
        _Rule(r"^... 5\.7\.9 ", Blame.CHANNEL, "the account needs an app password in place of its own"),
        # Microsoft gives 5.7.139 for these two as well.
        _Rule(r"credentials were incorrect", Blame.CHANNEL, _CHECK_LOGIN),
        _Rule(
            r"account (is )?locked", Blame.CHANNEL, "the account is locked; have it unlocked, and check the password"
        ),
        _Rule(r"^... 5\.7\.139 ", Blame.CHANNEL, _OFF),
        _Rule(r"^504 ", Blame.CHANNEL, "it takes no password login here; check the connection's port and security"),
        _Rule(_ANY, Blame.CHANNEL, _CHECK_LOGIN),
    ],
    Step.TOKEN: [
        _Rule(r"^4", Blame.CHANNEL, "it cannot check logins just now, or has had too many; the settings may be right"),
        _Rule(r"smtpclientauthentication is disabled", Blame.CHANNEL, "have SMTP AUTH allowed for the mailbox"),
        _Rule(_ANY, Blame.CHANNEL, "check the username, and that the OAuth client and its scope may send as that user"),
    ],
    Step.SENDER: [
        _WANTS_LOGIN,
        *(rule for rule in _ABOUT_A_MAIL if rule.blame == Blame.CHANNEL),
        _Rule(r"^5", Blame.CHANNEL, _NOT_OUR_SENDER),
        _Rule(_ANY, Blame.RECEIVER),
    ],
    Step.RECIPIENT: [
        # It may want one for some recipients only, and a refused login would hold up the others.
        replace(_WANTS_LOGIN, about=Step.MAIL),
        *_ABOUT_A_MAIL,
        _POLICY,
        _Rule(r"^55[01] - ", Blame.MESSAGE, "no such mailbox, or it is unavailable"),
        _Rule(r"^552 - ", Blame.MESSAGE, "the mailbox is full"),
        _Rule(_ANY, Blame.MESSAGE),
    ],
    Step.MAIL: [_WANTS_LOGIN, *_ABOUT_A_MAIL, _POLICY, _Rule(r"^5", Blame.MESSAGE), _Rule(_ANY, Blame.RECEIVER)],
}
_CAUSES = {
    Step.CONNECTION: Cause.CONNECTION,
    Step.TLS: Cause.TLS,
    Step.LOGIN: Cause.LOGIN_REFUSED,
    Step.TOKEN: Cause.LOGIN_REFUSED,
    Step.SENDER: Cause.MAIL_REFUSED,
    Step.RECIPIENT: Cause.RECIPIENT_REFUSED,
    Step.MAIL: Cause.MAIL_REFUSED,
}
# Servers that give no telling code, as Exim and qmail, say it in words. A bare 550 may as well be a policy.
_NO_MAILBOX = re.compile(
    r"^5.. 5\.1\.(1|10) |^55[0134] (-|5\.[015]\.0) .*\b(no such (user|mailbox|recipient)|no mailbox here"
    r"|unknown (user|mailbox|recipient)|(user|mailbox|recipient) (is )?(unknown|not found|does not exist))"
)
_ANOTHER_CAUSE = re.compile(r"(?<![\w./-])(sender|policy|spam|blocked|(black|block)list(ed)?|quota|full)\b")


def says_no_mailbox(reply: Reply) -> bool:
    """Whether a refusal of a recipient leaves no doubt that the mailbox does not exist."""
    wording = _wording(reply)
    return bool(_NO_MAILBOX.search(wording)) and not _ANOTHER_CAUSE.search(wording)


def meaning_for_recipient(reply: Reply) -> str:
    """For a reply that a bounce quotes. It is another server's, so advice about the connection would mislead."""
    if says_no_mailbox(reply):
        return "no such mailbox"
    rules, wording = [rule for rule in _ABOUT_A_MAIL if rule.blame == Blame.MESSAGE], _wording(reply)
    return next((rule.meaning for rule in [*rules, *_ONLY_IN_BOUNCES] if re.search(rule.pattern, wording)), "")


class SmtpRefusal(SendError):  # noqa: N818
    def __init__(self, reply: Reply, step: Step) -> None:
        code, wording = reply[0], _wording(reply)
        rule = next(rule for rule in _AT_EVERY_STEP + _AT_STEP[step] if re.search(rule.pattern, wording))
        about = rule.about or step
        reason = f"The mail server {'refused' if code >= 500 else 'deferred'} {about} ({describe(reply)})"
        super().__init__(
            f"{reason}: {rule.meaning}." if rule.meaning else f"{reason}.",
            Cause.CONNECTION if rule.blame in (Blame.NOBODY, Blame.RECEIVER) else _CAUSES[about],
            Verdict.PERMANENT if code >= 500 and rule.blame == Blame.MESSAGE else Verdict.TRY_AGAIN,
            rule.blame,
        )
        is_dead = rule.blame == Blame.MESSAGE and says_no_mailbox(reply)
        suppresses = SuppressionCause.NO_MAILBOX if is_dead else None
        self.outcome = replace(self.outcome, status_code=code, suppresses=suppresses, is_over_quota=rule is _OVER_QUOTA)


def expect(reply: Reply, step: Step, first_digit: int = 2) -> Reply:
    if reply[0] // 100 in (4, 5):
        raise SmtpRefusal(reply, step)
    if reply[0] // 100 != first_digit:
        raise SendError("The reply was not SMTP; check the connection's port.", Cause.BAD_REPLY)
    return reply


def describe(reply: Reply) -> str:
    return f"SMTP {reply[0]} {_enhanced_status(reply)}".rstrip()


def _enhanced_status(reply: Reply) -> str:
    found = _ENHANCED_STATUS.match(reply[1])
    return found[0].decode() if found else ""


def _wording(reply: Reply) -> str:
    """The code, the enhanced code or "-", and the first words. An address is left out, as it may hold any word."""
    words = reply[1][:1000].decode("ascii", "replace").lower().split()
    status = _enhanced_status(reply)
    return " ".join([str(reply[0]), status or "-", *(word for word in words if "@" not in word and word != status), ""])
