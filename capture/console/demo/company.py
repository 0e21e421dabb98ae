"""The demo's projects, endpoints and users."""

import secrets
from typing import Any

from capture.console.demo import events
from capture.console.demo.receivers import GONE, Receivers
from capture.core import people
from capture.core.actors import CAPTURE
from capture.core.models import Environment, Plan, Project, User
from capture.core.writing import Changes, save_record
from deliveries.endpoints.configuration import save_endpoint
from deliveries.endpoints.connections import save_connection
from deliveries.endpoints.roles import set_role
from deliveries.models import Connection, Endpoint
from messages_app.models import EventType, Source
from messages_app.sources.configuration import save_source

# Each user's role, and the name of the project or endpoint that it is on.
USERS = {
    "developer": ("developer", "Shop"),
    "support": ("viewer", "Shop"),
    "oncall": ("contributor", "Warehouse"),
    "partner": ("reader", "Partner CRM"),
}


def live_shop() -> Environment:
    return Environment.objects.get(project__name="Shop", name=Environment.Name.LIVE)


def create(receivers: Receivers) -> None:
    Project.objects.update(name="Shop")
    limited = Plan.objects.create(name="Team", retention_days=90, monthly_limit=5000)
    Project.objects.create(name="Platform", slug="platform", plan=limited)
    shop, trial, platform = (
        Environment.objects.get(project__name=project, name=name)
        for project, name in (("Shop", "live"), ("Shop", "test"), ("Platform", "live"))
    )

    def web(kind: str, name: str, behaviour: str = "steady", **fields: Any) -> Changes:
        return {"kind": kind, "name": name, "url": f"{receivers.origin}/{behaviour}", **fields}

    def mail(environment: Environment, name: str, *members: str) -> Changes:
        settings = {"host": "127.0.0.1", "port": receivers.mail_port, "security": "none"}
        server = _connection(environment, "smtp", name="Mail server", from_address="capture@example.com", **settings)
        return {"kind": "mail", "name": name, "connection": server, "members": list(members)}

    login = {"account_sid": f"AC{secrets.token_hex(16)}", "auth_token": secrets.token_hex(16)}
    twilio = _connection(
        platform, "twilio", name="Twilio", from_number="+12025550100", base_url=receivers.origin, **login
    )
    pager = {"kind": "sms", "name": "Pager", "connection": twilio, "members": ["+12025550143", "+12025550177"]}
    finance_mail = mail(shop, "Finance mail", "billing@example.com", "audit@example.org", "treasury@example.net", GONE)

    _endpoint(shop, "Billing service", ["invoice.*"], web("webhook", "Ledger"))
    _endpoint(
        shop,
        "Warehouse",
        ["order.*"],
        web("webhook", "Picking", "down"),
        record_error_detail=True,
        retry_delays=[5, 20],
    )
    _endpoint(
        shop, "Partner CRM", ["order.shipped", "invoice.paid"], web("webhook", "Sync", "flaky"), customer_id="acme"
    )
    _endpoint(
        shop,
        "Finance team",
        ["invoice.overdue", "report.ready"],
        finance_mail,
        web("teams", "Finance chat"),
    )
    to_buyers = {
        "kind": "mail",
        "name": "Receipt mail",
        "connection": finance_mail["connection"],
        "audience": "message",
    }
    greeting = "Hello {{ recipient.name }},\n\n{{ payload.text }}"
    _endpoint(shop, "Receipts", ["receipt.issued"], to_buyers | {"template": greeting})
    _endpoint(shop, "Sales wins", ["invoice.paid"], web("slack", "#wins", filter="payload.amount > 400"))
    _endpoint(shop, "Data lake", ["report.ready"], web("webhook", "Import"), paused=True)
    codes = {"kind": "mail", "name": "Code mail", "audience": "message", "subject_template": "Your login code"}
    _endpoint(shop, "Login codes", ["login.code"], codes | {"connection": shop.connections.filter(kind="smtp")[0].pk})
    _endpoint(trial, "Staging", ["*"], web("webhook", "Staging hook"))
    on_call = mail(platform, "On-call mail", "oncall@example.com")
    _endpoint(platform, "On call", ["alert.*", "capture.*"], on_call, pager, web("discord", "#incidents"))

    source = {"name": "Alertmanager", "provider": "alertmanager", "secret": secrets.token_urlsafe()}
    save_source(CAPTURE, Source(environment=platform), source)
    for event_type in ("invoice.paid", "order.created"):
        example = {"name": event_type, "example_payload": events.payload_of(event_type)}
        save_record(CAPTURE, EventType(project=shop.project), example)


def _connection(environment: Environment, kind: str, **changes: Any) -> str:
    return save_connection(CAPTURE, Connection(environment=environment), {"kind": kind, **changes}).pk


def _endpoint(environment: Environment, name: str, event_types: list[str], *channels: Changes, **fields: Any) -> None:
    changes = {"name": name, "event_types": event_types, "channels": list(channels), **fields}
    save_endpoint(CAPTURE, Endpoint(environment=environment), changes)


def create_users(password: str) -> None:
    operator = User.objects.get()
    operator.set_password(password)
    operator.save()
    for username, (role, name) in USERS.items():
        # The same hash, since making one takes most of a second.
        changes = {"username": username, "password": operator.password, "is_staff": role == "developer"}
        user = people.save_user(CAPTURE, User(), changes)
        set_role(CAPTURE, user, Project.objects.filter(name=name).first() or Endpoint.objects.get(name=name), role)
