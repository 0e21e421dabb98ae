"""The portal, as a browser without scripts uses it."""

import json
import re
import subprocess
from html import unescape

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import get_resolver
from django.utils import timezone

from capture.core import customers
from capture.core.actors import CAPTURE
from capture.core.models import AuditEntry, Portal
from capture.portal import colours
from capture.portal.pages.reference import CataloguePage
from deliveries.models import Delivery, Endpoint
from failures.models import Job
from tests.access.test_routes import routes
from tests.support import admin
from tests.support.portal import link_for, open_shop, own_endpoint
from tests.support.screens import Screen, queries_for, see
from tests.support.working import work

PNG = b"\x89PNG\r\n\x1a\n and the rest"


@pytest.fixture(autouse=True)
def portal(live, settings):
    open_shop(live, settings)
    return Portal.objects.create(project=live.project, name="Shop", frame_origins=["https://app.example.com"])


@pytest.fixture
def hook(receiver):
    return receiver(500)


@pytest.fixture
def endpoint(live, hook, api):
    made = own_endpoint(live, hook.url)
    api.publish({"id": 7}, "invoice.paid", customer_id="acme")
    work()
    return made


def enter(live, customer_id="acme", **options):
    return see(Client(enforce_csrf_checks=True), link_for(live, customer_id, **options))


def root_of(page):
    return page.url.removesuffix("/endpoints")


def how_to_verify(page, language):
    return unescape(re.search(f'id="{language}".*?>(.*?)</pre>', page.follow("Signatures").html, re.DOTALL)[1])


def test_a_link_works_once_and_again_only_in_the_same_browser(live, endpoint):
    link, browser = link_for(live), Client()
    assert Client().head(link).status_code == 200
    assert Client(enforce_csrf_checks=True).post(link).status_code == 405
    first = see(browser, link)
    assert "Production" in first.text
    assert link[-48:] not in first.url + first.html
    assert "Get a new link" in see(Client(), link, 410).text
    assert "Production" in see(browser, link).text
    customers.end_links(CAPTURE, live, "acme")
    assert see(browser, link, 410).text.startswith("Get a new link · Shop")


def test_a_page_names_its_customer_only_to_them(live):
    page = enter(live, "<b>acme")
    assert page.text.startswith("Endpoints · Shop webhooks · <b>acme ShopWebhooks<b>acme")
    assert "acme" not in see(Client(), page.url, 410).text


def test_a_waiting_row_says_what_it_waits_for(live, endpoint, api):
    page, queries = enter(live).follow("Deliveries"), []
    for session in ("one", "two"):
        api.publish_many(range(3), event_type="invoice.paid", customer_id="acme", session_id=session)
        queries.append(queries_for(page.client, page.url))
    assert queries[0] == queries[1]
    text = see(page.client, page.url).text
    assert (text.count("It waits for an earlier, related event"), text.count("It is in the queue")) == (4, 2)
    assert page.follow("Endpoints").follow("Production").press("Pause").text.count("endpoint to be resumed") == 6


def test_a_reason_comes_without_its_advice_to_operators(live, api, hook, settings):
    settings.CAPTURE_ALLOWED_NETWORKS = []
    endpoint, message = api.endpoint(hook.url, customer_id="acme"), api.publish(customer_id="acme")
    work()
    page = enter(live)
    for path in (f"endpoints/{endpoint['id']}", f"deliveries/{message['deliveries'][0]}"):
        text = see(page.client, f"{root_of(page)}/{path}").text
        assert "The address is not public." in text
        assert "CAPTURE_" not in text


def test_over_https_the_cookie_is_partitioned_and_only_for_its_own_visit(live):
    answer = Client().get(link_for(live), secure=True)
    [cookie] = answer.cookies.values()
    assert cookie.output().endswith(f"Path={answer.url.removesuffix('endpoints')}; SameSite=None; Partitioned; Secure")
    see(answer.client, enter(live, "rival").url, 410)


def test_errors_are_the_portals_own_and_may_be_framed(live, endpoint, monkeypatch):
    page = enter(live)
    root, browser = root_of(page), page.client
    browser.raise_request_exception = False
    monkeypatch.setattr(CataloguePage, "get", lambda *_: 1 / 0)
    answers = {
        400: browser.get(f"{root}/deliveries?status=%00"),
        403: browser.post(f"{root}/endpoints/{endpoint.pk}/pause"),
        404: browser.get(f"{root}/nothing"),
        410: Client(enforce_csrf_checks=True).post(f"{root}/endpoints/new"),
        500: browser.get(f"{root}/event-types"),
    }
    for status, answer in answers.items():
        assert "Capture" not in Screen(answer, status).text
        assert "frame-ancestors https://app.example.com" in answer["Content-Security-Policy"]
        assert "X-Frame-Options" not in answer
    for guess in ("/portal", "/portal/enter/x", f"/portal/{live.project_id}-0123456789-0/endpoints"):
        answer = Client().get(guess)
        assert "Shop" not in answer.text
        assert "frame-ancestors 'none'" in answer["Content-Security-Policy"]


def test_a_portal_session_opens_no_other_page(live, endpoint):
    browser = enter(live).client
    paths = {"/" + re.sub(r"<[^>]*>", endpoint.pk, route) for route in routes(get_resolver().url_patterns)}
    for path in sorted(path for path in paths if not path.startswith("/portal/")):
        ours, anyones = browser.get(path), Client().get(path)
        assert (ours.status_code, ours.get("Location")) == (anyones.status_code, anyones.get("Location")), path
    assert browser.get(f"/portal/{endpoint.pk}/endpoints").url.startswith("/login")


def test_a_staff_session_neither_helps_nor_is_disturbed(live, endpoint, logged_in, operator):
    browser = logged_in(operator)
    see(browser, "/endpoints")
    before = {name: cookie.value for name, cookie in browser.cookies.items()}
    see(browser, enter(live).url, 410)
    see(browser, link_for(live)).follow("Production").press("Send example", event_type="invoice.paid")
    assert AuditEntry.objects.get(action="send_test").user == "customer:acme"
    assert {name: browser.cookies[name].value for name in before} == before
    see(browser, "/endpoints")


@pytest.mark.parametrize("who", ["rival", "read-only", "support"])
def test_who_may_not_change_an_endpoint_cannot_by_any_route(who, live, endpoint, logged_in, user_with):
    if who == "support":
        page = see(logged_in(user_with("viewer")), "/endpoints").follow("View as customer")
    else:
        page = see(Client(), link_for(live, "rival") if who == "rival" else link_for(live, read_only=True))
    delivery, job = Delivery.objects.get(), Job.objects.create(action="resubmit", total=0)
    secret, audited = Endpoint.objects.get().secret, AuditEntry.objects.filter(denied=False).count()
    for route in routes(get_resolver().url_patterns):
        if route.startswith("portal/<visit>/") and "<" in (rest := route.removeprefix("portal/<visit>")):
            path = rest.replace("<job>", job.pk).replace("<pk>", delivery.pk if "deliveries" in rest else endpoint.pk)
            read, written = (send(root_of(page) + path) for send in (page.client.get, page.client.post))
            assert secret not in read.text
            assert read.status_code == 404 or who != "rival", path
            assert written.status_code in (403, 404, 405), path
    assert AuditEntry.objects.filter(denied=False).count() == audited


def test_support_sees_it_as_the_customer_does_and_is_audited(live, endpoint, logged_in, user_with):
    own_endpoint(live, "https://example.com", "rival", "Theirs")
    support = user_with("viewer")
    page = see(logged_in(support), f"/endpoints/{endpoint.pk}").follow("View as customer")
    assert ("Production" in page.text, "Theirs" in page.text) == (True, False)
    assert page.follow("Production").buttons == []
    entry = AuditEntry.objects.get(action="view_as_customer")
    assert (entry.user, entry.customer_id) == (support.username, "acme")
    reader = logged_in(user_with("reader", {"id": endpoint.pk}))
    assert "View as customer" not in see(reader, "/endpoints").links
    see(reader, page.url, 403)
    enter(live).follow("Production").follow("Delete…").press("Delete endpoint")
    emptied = see(page.client, f"/endpoints/{endpoint.pk}").follow("View as customer")
    assert "To Production (deleted)" in emptied.follow("Deliveries").text


def test_an_older_form_does_not_undo_what_was_saved_meanwhile(live, endpoint, api):
    api.patch(f"/api/endpoints/{endpoint.pk}", {"event_types": ["invoice.paid"]})
    older, typed = enter(live).follow("Production").follow("Edit"), {"receives": "some", "event_types": "invoice.paid"}
    api.patch(f"/api/endpoints/{endpoint.pk}", {"event_types": ["invoice.*"]})
    older = older.press("Save", **typed, name="")
    assert older.press("Save", **typed, name="Renamed").facts["Event types"] == "invoice.*"
    older.press("Save", **typed | {"name": "Production", "event_types": ["invoice.paid", "order.shipped"]})
    endpoint.refresh_from_db()
    assert (endpoint.name, endpoint.event_types) == ("Renamed", ["invoice.*", "order.shipped"])


def test_editing_rotating_and_deleting(live, endpoint, receiver):
    page, moved = enter(live).follow("Production"), receiver()
    channel = endpoint.active_channels[0].pk
    typed = {"name": "Renamed", "receives": "some", "event_types": "order.shipped", f"{channel}-url": "ftp://x"}
    refused = page.follow("Edit").press("Save", **typed)
    assert "Nothing was saved" in refused.text
    assert Endpoint.objects.get().name == "Production"
    page = refused.press("Save", **typed | {f"{channel}-url": moved.url, f"{channel}-headers": "X-Key: 1"})
    assert page.facts["Event types"] == "order.shipped"

    secret = page.follow("Reveal or rotate")
    assert "whsec_ followed by base64" in secret.press("Rotate secret", secret="short").text
    secret = see(page.client, secret.url).press("Rotate secret")
    assert Endpoint.objects.get().secret in secret.text
    page.press("Send example", event_type="order.shipped")
    work()
    [request] = moved.received
    assert request.headers["x-key"] == "1"

    how_to = {}
    exec(how_to_verify(page, "python"), how_to)
    for key in Endpoint.objects.get().working_secrets:
        assert how_to["verify"](key, request.headers, request.body)
        assert not how_to["verify"](key, request.headers, request.body + b" ")
        assert not how_to["verify"](key, {}, request.body)
    assert "No endpoints yet" in page.follow("Delete…").press("Delete endpoint").text


@pytest.mark.needs("node")
def test_the_node_code_verifies_a_delivery(live, endpoint, hook):
    [request] = hook.received
    given = f"{json.dumps(endpoint.secret)}, {json.dumps(request.headers)}"
    calls = ", ".join(f"verify({given}, {json.dumps(body)})" for body in (request.body.decode(), "{}"))
    program = f"{how_to_verify(enter(live), 'node')}\nconsole.log(JSON.stringify([{calls}]))"
    assert subprocess.check_output(["node", "--input-type=module"], input=program, text=True) == "[true,false]\n"


def test_a_customer_gives_a_secret_and_an_oauth_login(live, hook):
    secret = "whsec_" + "c3Nz" * 8
    typed = {"name": "New", "receives": "all", "secret": secret, "channel-url": hook.url}
    typed |= {"channel-oauth2.token_url": hook.url, "channel-oauth2.client_id": "shop"}
    refused = enter(live).follow("Add endpoint").press("Add endpoint", **typed)
    assert "Client secret This field is required" in refused.text
    page = refused.press("Add endpoint", **typed | {"channel-oauth2.client_secret": "hush"})
    [endpoint] = Endpoint.objects.all()
    assert (endpoint.secret, endpoint.active_channels[0].connection.values["oauth2.client_secret"]) == (secret, "hush")
    assert "hush" not in page.follow("Edit").html


def test_enabling_offers_what_was_missed(live, endpoint, hook, api):
    Endpoint.objects.update(disabled_at=timezone.now(), disabled_because="gone")
    Endpoint.objects.get().save()
    api.publish("missed", "invoice.paid", customer_id="acme")
    hook.answer = 204
    offer = enter(live).follow("Production").press("Enable")
    job = offer.press("Send 1", **offer.times)
    work()
    assert "1 of 1 sent" in see(job.client, job.url).text
    assert hook.payloads[-1] == "missed"


def test_an_operator_sets_the_look(live, portal, logged_in, operator):
    browser, form = logged_in(operator), admin.url("portal", "add")
    assert browser.post(form, admin.Page(browser.get(form)).values | {"project": live.project_id}).context["errors"]
    portal.delete()
    admin.save(browser, form, {"project": live.project_id, "new_logo": SimpleUploadedFile("logo", PNG + b"old")})
    form = admin.url("portal", "change", Portal.objects.get().pk)
    svg = SimpleUploadedFile("logo.png", b"<svg onload='alert(1)'/>", "image/png")
    for wrong in ({"new_logo": svg}, {"colour": "red;}"}, {"frame_origins": "*"}, {"frame_origins": "https://a.b;x"}):
        assert browser.post(form, admin.Page(browser.get(form)).values | wrong).context["errors"]
    bare_host = admin.Page(browser.get(form)).values | {"frame_origins": "app.example.com"}
    assert "Give a scheme and a host" in browser.post(form, bare_host).text
    typed = {"colour": "#ffffff", "frame_origins": "https://App.example.com/\nhttp://localhost:3000"}
    admin.save(browser, form, typed | {"new_logo": SimpleUploadedFile("logo", PNG)})
    logo = Client().get(f"{root_of(enter(live))}/logo")
    assert (logo.content, logo["Content-Type"]) == (PNG, "image/png")
    assert "frame-ancestors https://app.example.com http://localhost:3000" in logo["Content-Security-Policy"]
    admin.save(browser, form, {"remove_logo": "on", "frame_origins": ""})
    assert "<img" not in enter(live).html


def test_any_colour_stays_readable():
    steps = range(0, 256, 51)
    for colour in (bytes([red, green, blue]).hex() for red in steps for green in steps for blue in steps):
        found = colours.palette(colour)
        assert colours.contrast(found["brand"], found["on-brand"]) >= 4.5
        assert colours.contrast(found["link"], colours.WHITE) >= 4.5


def test_staff_can_keep_a_customers_endpoint_paused(live, endpoint, logged_in, operator):
    stale = enter(live).follow("Production").press("Pause")
    assert (
        "Its customer cannot resume it"
        in see(logged_in(operator), f"/endpoints/{endpoint.pk}").press("Keep paused").text
    )
    page = stale.press("Resume")
    assert "Shop has paused this endpoint" in page.text
    assert "Resume" not in page.buttons


@pytest.mark.parametrize("mistake", [{"name": ""}, {"name": "n" * 999}, {"receives": "some"}, {"secret": "short"}])
def test_every_mistake_in_the_form_is_marked_at_once(live, hook, mistake):
    typed = {"name": "New", "receives": "all", "channel-url": hook.url}
    form = enter(live).follow("Add endpoint")
    assert form.press("Add endpoint", **typed | mistake).html.count('class="errorlist') == 1
    page = form.press("Add endpoint", **typed | mistake | {"channel-url": "ftp://x"})
    assert page.html.count('class="errorlist') == 2
    assert not Endpoint.objects.exists()
    assert not AuditEntry.objects.filter(action="create_endpoint").exists()


@pytest.mark.parametrize("status", [401, 410])
def test_no_reason_speaks_of_a_channel(live, api, receiver, status):
    made = own_endpoint(live, receiver(status).url)
    api.publish(customer_id="acme")
    work()
    api.patch(f"/api/endpoints/{made.pk}", {"paused": True})
    api.publish(customer_id="acme")
    api.delete(f"/api/channels/{made.active_channels[0].pk}")
    deliveries = enter(live).follow("Deliveries")
    assert "Its URL was removed from the endpoint." in deliveries.text
    assert f"HTTP {status}" in deliveries.text
    for page in (
        deliveries,
        *(see(deliveries.client, f"{deliveries.url}/{each.pk}") for each in Delivery.objects.all()),
    ):
        assert "channel" not in page.text
