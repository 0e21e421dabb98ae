from tests.support.receivers import in_turn
from tests.support.screens import export, see, submit
from tests.support.working import work


def test_the_list_shows_each_endpoints_health(api, receiver, logged_in, user_with):
    good = receiver().url
    api.endpoint(good, name="Ledger")
    api.endpoint(receiver(500).url, name="Warehouse", retry_delays=[])
    api.endpoint(good, name="Archive", paused=True)
    api.endpoint(good, name="New", event_types=["other"])
    api.delete(f"/api/endpoints/{api.endpoint(good, name='Old')['id']}")
    api.publish_many([1, 2])
    work()
    viewer = logged_in(user_with("viewer"))
    rows = see(viewer, "/endpoints").rows
    assert {row["Endpoint"]: (row["Health"].split(", since")[0], row["Waiting"], row["Failed"]) for row in rows} == {
        "Ledger": ("Healthy", "0", "0"),
        "Warehouse": ("FailingWebhook", "0", "2"),
        "Archive": ("Paused", "2", "0"),
        "New": ("Not tried yet", "0", "0"),
    }
    assert see(viewer, "/endpoints", health="deleted").column("Endpoint") == ["Old (deleted)"]
    [row] = export(viewer, "/endpoints.csv", q="ware")
    assert (row["name"], row["health"], row["failed"], row["last_success_at"]) == ("Warehouse", "failing", "2", "")


def test_an_endpoints_tiles_lead_to_its_deliveries_and_failures(api, receiver, logged_in, user_with):
    channel = {"kind": "webhook", "name": "Ledger", "url": receiver(in_turn(204, 500)).url}
    endpoint = api.endpoint(channel, retry_delays=[])
    _, failed, deferred = api.publish_many([1, 2, 3], session_id="order-1", publisher="shop")
    work()
    reader, path = logged_in(user_with("reader", endpoint)), f"/endpoints/{endpoint['id']}"
    page = see(reader, path)
    assert {name for name, count in page.tiles.items() if count == "1"} == {"Succeeded", "Failed", "Deferred"}
    assert page.facts["Last success"].endswith("UTC")
    assert page.facts["Failing since"].endswith("UTC")
    [channel] = page.channels
    assert (channel["Channel"], channel["Health"]) == ("Ledger Webhook", "Failing")
    assert "HTTP 500" in channel["State"]
    assert failed["deliveries"][0] in see(reader, page.links["Failed1"]).html
    page = see(reader, path + page.links["Deferred1"])
    [row] = page.rows
    assert (row["Session"], row["From"], row["To"], row["Attempts"]) == ("order-1", "shop", "Ledger", "0 / 1")
    assert [each["id"] for each in export(reader, page.links["Export CSV"])] == deferred["deliveries"]
    see(logged_in(user_with()), path, 404)


def test_a_contributor_pauses_resumes_and_hurries(api, receiver, logged_in, user_with):
    hook = receiver(in_turn(500, 204))
    endpoint, message = api.endpoint(hook.url, retry_delays=[3600]), api.publish()
    work()
    path = f"/endpoints/{endpoint['id']}"
    reader, contributor = (logged_in(user_with(role, endpoint)) for role in ("reader", "contributor"))
    assert "Pause" not in see(reader, path).buttons
    for action in ("pause", "resume", "send-waiting"):
        submit(reader, f"{path}/{action}", 403)
    assert "Resume" in submit(contributor, f"{path}/pause").buttons
    assert "brought forward: 1. They go out when" in submit(contributor, f"{path}/send-waiting").text
    work()
    assert "Waiting for its paused endpoint" in see(reader, f"/messages/{message['id']}").text
    assert "Pause" in submit(contributor, f"{path}/resume").buttons
    work()
    assert api.status(message) == "succeeded"


def test_a_deleted_endpoint_keeps_its_page_and_loses_its_buttons(api, receiver, logged_in, operator):
    path, client = f"/endpoints/{api.endpoint(receiver().url)['id']}", logged_in(operator)
    api.publish()
    api.delete(f"/api{path}")
    page = see(client, path)
    assert page.column("Status") == ["Cancelled"]
    assert "Pause" not in page.buttons
    assert "Nothing was done. The endpoint was deleted." in submit(client, f"{path}/pause").text


def test_the_page_and_the_api_filter_by_customer(api, logged_in, operator):
    ids = {name: api.endpoint("https://example.com", customer_id=name)["id"] for name in ("acme", "acme-2", None)}
    assert api.ids("/api/endpoints", customer_id="acme") == [ids["acme"]]
    api.get("/api/endpoints", expect=400, customer_id="")
    page = logged_in(operator).get("/endpoints", {"customer_id": "acme"}).context["page"]
    assert [row.pk for row in page.rows] == [ids["acme"]]
