from contextlib import closing

from playwright.sync_api import expect

from deliveries.models import Connection
from tests.support.browsers import submit
from tests.support.mailbox import Mailbox


def test_a_connection_asks_only_for_what_most_people_have(browse, operator, live):
    page = browse(operator)
    page.goto("/admin/deliveries/connection/add/")
    page.get_by_label("Kind").select_option("twilio")
    expect(page.get_by_text("Read bounces")).to_be_hidden()
    page.get_by_label("Kind").select_option("smtp")
    for label in ("Token URL", "IMAP host"):
        expect(page.get_by_label(label)).to_be_hidden()

    page.locator("#id_environment").select_option(str(live.pk))
    page.get_by_label("Security:", exact=True).select_option("none")
    with closing(Mailbox()) as server:
        typed = {"Name": "Mail", "Host": "127.0.0.1", "Port": str(server.port), "From address": "a@example.com"}
        for label, value in typed.items():
            page.get_by_label(f"{label}:", exact=True).fill(value)
        submit(page, "Test connection")
        expect(page.get_by_text("The settings below work.")).to_be_visible()
    expect(page.get_by_label("IMAP host")).to_be_hidden()

    page.get_by_text("Read bounces").click()
    page.get_by_label("IMAP host").fill("localhost")
    submit(page, "Save and continue editing")
    expect(page.get_by_text("the connection has no login of its own").first).to_be_visible()
    page.get_by_label("IMAP username").fill("bounces")
    page.get_by_label("IMAP password").fill("secret")
    submit(page, "Save and continue editing")
    expect(page.get_by_label("Remove the IMAP username and IMAP password")).to_be_visible()
    expect(page.get_by_label("Token URL")).to_be_hidden()
    assert Connection.objects.get().values["imap_password"] == "secret"
