"""GitHub, which posts JSON either as the body or as a form's `payload` field."""

from urllib.parse import unquote_to_bytes

from rest_framework.exceptions import ParseError

from messages_app.sources import proofs
from messages_app.sources.inbound import Inbound, Payload, Translation

REPEATS = None


def verify(request: Inbound, secrets: list[str]) -> None:
    given = proofs.required_header(request, "X-Hub-Signature-256")
    proofs.check_signature([given], [f"sha256={proofs.hex_signature(secret, request.body)}" for secret in secrets])


def identify(request: Inbound) -> str:
    return request.header("X-GitHub-Delivery")


def translate(request: Inbound) -> Translation:
    if not (event := request.header("X-GitHub-Event")):
        raise ParseError("The request has no X-GitHub-Event header.")
    payload = _form_payload(request) if request.is_form else request.payload
    return Translation(".".join(filter(None, ["github", event, payload.get("action")])), payload)


def _form_payload(request: Inbound) -> Payload:
    # As bytes, because Django's parser would replace invalid UTF-8 rather than refuse it.
    for field in request.body.split(b"&"):
        name, _, value = field.partition(b"=")
        if name == b"payload":
            return Payload(unquote_to_bytes(value.replace(b"+", b" ")), request.max_bytes)
    raise ParseError("The form has no 'payload' field. Send JSON with Content-Type: application/json.")
