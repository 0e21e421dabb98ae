"""The API as an integration uses it."""

import json
from urllib.parse import quote

from django.test import Client

from tests.support.access import issue_key


class Api:
    def __init__(self, user, environment, **key):
        self.user, self.environment = user, environment
        self.token = issue_key(user, environment, **key)
        self.client = Client(headers={"Authorization": f"Bearer {self.token}"})

    def request(self, method, path, body=None, *, expect=None, content_type="application/json", **options):
        data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body)
        response = self.client.generic(method, path, data, content_type, **options)
        assert expect in (None, response.status_code), f"{method} {path}: {response.status_code} {response.content}"
        return response

    def get(self, path, expect=200, **query):
        return self.request("GET", path, expect=expect, query_params=query).json()

    def post(self, path, body=None, expect=202, **options):
        return self.request("POST", path, body, expect=expect, **options).json()

    def patch(self, path, body, expect=200):
        return self.request("PATCH", path, body, expect=expect).json()

    def delete(self, path, expect=204):
        self.request("DELETE", path, expect=expect)

    def ids(self, path, **query):
        return [row["id"] for row in self.get(path, **query)["results"]]

    def endpoint(self, *channels, name="Billing", **fields):
        """A channel that is a string is a webhook's URL."""
        channels = [{"kind": "webhook", "url": c} if isinstance(c, str) else c for c in channels]
        return self.post("/api/endpoints", {"name": name, "channels": channels, **fields}, expect=201)

    def publish(self, payload=None, event_type="invoice.paid", **fields):
        return self.post("/api/messages", {"event_type": event_type, "payload": payload, **fields})

    def publish_many(self, payloads, event_type="invoice.paid", **fields):
        messages = [{"event_type": event_type, "payload": payload, **fields} for payload in payloads]
        return self.post("/api/messages/batch", {"messages": messages})["results"]

    def delivery(self, message):
        """The message's first delivery, as it is now."""
        return self.get(f"/api/deliveries/{message['deliveries'][0]}")

    def status(self, message):
        return self.delivery(message)["status"]

    def act(self, action, message, expect=202):
        return self.post(f"/api/deliveries/{message['deliveries'][0]}/{action}", expect=expect)


class CustomerApi(Api):
    """With the token of a link that `staff` asks for."""

    def __init__(self, staff, customer_id, **options):
        self.link = staff.post(f"/api/customers/{quote(customer_id, safe='')}/portal-link", options, expect=201)
        self.environment, self.token = staff.environment, self.link["token"]
        self.client = Client(headers={"Authorization": f"Bearer {self.token}"})


def error_of(body):
    """The only error in an answer."""
    [error] = body["errors"]
    return error


def refusal_of(body):
    return error_of(body)["code"]
