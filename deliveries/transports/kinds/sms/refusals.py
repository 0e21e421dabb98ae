"""What Twilio's error codes mean, and whose fault each is. Most come with HTTP 400, so the status does not tell."""

from dataclasses import replace
from http import HTTPStatus

from deliveries.transports.kind import ProviderReport
from deliveries.transports.outbound import http
from deliveries.transports.outcomes import Blame, Cause, Outcome, SuppressionCause, Verdict
from deliveries.transports.posting import by_status, cause_of, describe_status

_OVER_QUOTA = 63038
_ANOTHER_SENDER = "choose one of the account's SMS senders"
_OF_THE_CONNECTION = {
    10001: "the account is not active; see Twilio's console",
    20005: "the account is not active; see Twilio's console",
    20404: "there is no such account; check the connection's account SID and base URL",
    21212: f"the connection's from number is not valid; {_ANOTHER_SENDER}",
    21267: "a trial account cannot use a sender ID; give the connection a from number",
    21601: f"the connection's from number is not the account's; {_ANOTHER_SENDER}",
    21606: f"the connection's from number cannot send SMS for this account; {_ANOTHER_SENDER}",
    21659: f"the connection's from number is not Twilio's, or is another country's short code; {_ANOTHER_SENDER}",
    21660: f"the connection's from number belongs to another account; {_ANOTHER_SENDER}",
    21661: f"the connection's from number cannot send SMS; {_ANOTHER_SENDER}",
    21701: "the connection's messaging service does not exist; check its SID",
    21704: "the connection's messaging service has no numbers; add one to it",
    21705: "the connection's messaging service is not valid; check its SID",
    30002: "the account is suspended; see Twilio's console",
    30032: "the toll-free sender is not verified; have Twilio verify it",
    30034: "the sender is not registered for A2P 10DLC; register it with Twilio",
    _OVER_QUOTA: "the account's daily limit is used up; wait for it to renew, or have it raised",
}
_OF_NOBODY = {
    21611: "the sender's queue is full",
    21702: "the messaging service cannot take more just now",
    30001: "the sender's queue overflowed",
}
_OF_THE_MESSAGE = {
    21211: "the number is not valid",
    21265: "the number is a short code",
    21266: "the number is the sender's own",
    21268: "the number is a premium or information service",
    21401: "the number is not valid",
    21408: "the account may not send to that region",
    21608: "a trial account can only send to verified numbers",
    21610: "the recipient has unsubscribed",
    21612: "the number cannot be reached from this sender",
    21614: "the number is not a mobile number",
    21617: "the text is too long",
    21635: "the number is a landline",
    21703: "none of the messaging service's senders can reach the number",
    30003: "the phone is unreachable",
    30004: "the recipient blocks it",
    30005: "the number is unknown",
    30006: "the number is a landline or its carrier is unreachable",
    30007: "it was filtered as spam",
    30036: "it expired in the sender's queue",
}
_MEANINGS = _OF_THE_CONNECTION | _OF_NOBODY | _OF_THE_MESSAGE
_BLAMES: dict[int | None, Blame] = {
    **dict.fromkeys(_OF_THE_CONNECTION, Blame.CHANNEL),
    **dict.fromkeys(_OF_NOBODY, Blame.NOBODY),
}
# Not 30005 or 30006, which carriers also give for a phone that is out of reach for a while.
_SUPPRESSING: dict[int | None, SuppressionCause] = {
    21211: SuppressionCause.INVALID_NUMBER,
    21610: SuppressionCause.UNSUBSCRIBED,
    21614: SuppressionCause.INVALID_NUMBER,
}


def refusal(reply: http.Reply, code: int | None) -> Outcome:
    """A code that is not known here blames no recipient, and is retried: a refused request costs nothing."""
    status = describe_status(reply.status)
    reason = _explain(f"The SMS provider answered {status}", code)
    if code in _OF_THE_MESSAGE and reply.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN):
        refused = Outcome(Verdict.PERMANENT, reason, Cause.RECIPIENT_REFUSED, reply.status, blame=Blame.MESSAGE)
        return replace(refused, suppresses=_SUPPRESSING.get(code))
    if reply.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        if code not in _MEANINGS:
            advice = "check the connection's account SID and auth token"
            reason = f"The SMS provider refused the login ({status}); {advice}."
        return Outcome(Verdict.TRY_AGAIN, reason, Cause.LOGIN_REFUSED, reply.status, blame=Blame.CHANNEL)
    usual = by_status(reply.status)
    blame = _BLAMES.get(code, usual.blame)
    outcome = Outcome(usual.verdict, reason, cause_of(reply), reply.status, reply.retry_after, blame=blame)
    return replace(outcome, is_over_quota=code == _OVER_QUOTA)


def undelivered(sid: str, code: int | None) -> ProviderReport:
    reason = _explain("The SMS provider accepted it, but could not deliver it", code)
    return ProviderReport(sid, False, reason, _BLAMES.get(code, Blame.MESSAGE), _SUPPRESSING.get(code))


def _explain(sentence: str, error_code: int | None) -> str:
    """Ends a sentence with what Twilio's error code means."""
    if error_code in _MEANINGS:
        return f"{sentence}: {_MEANINGS[error_code]} (error {error_code})."
    return f"{sentence} (error {error_code})." if error_code and 0 < error_code < 1_000_000 else f"{sentence}."
