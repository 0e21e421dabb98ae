import trustme
from playwright.sync_api import expect

from deliveries.models import Connection
from tests.support.browsers import submit


def test_a_channel_s_logins_are_entered_corrected_and_removed(browse, operator, api, receiver):
    page, url, issued = browse(operator), receiver().url, trustme.CA().issue_cert("ada.test")
    page.goto("/admin/deliveries/endpoint/add/")
    inline = page.locator("#channels-0")
    inline.get_by_label("Kind").select_option("ntfy")
    expect(inline.get_by_text("Mutual TLS")).to_be_hidden()
    inline.get_by_label("Kind").select_option("webhook")
    page.locator("#id_environment").select_option(str(api.environment.pk))
    page.locator("#id_name").fill("Billing")
    page.locator("#id_channels-0-url").fill(url)
    expect(inline.get_by_label("Token URL")).to_be_hidden()
    for heading in ("OAuth login", "Mutual TLS"):
        inline.get_by_text(heading).click()
    for label, value in {"Token URL": url, "Client id": "capture", "Client secret": "hush"}.items():
        inline.get_by_label(label).fill(value)
    inline.get_by_label("Client certificate").fill(issued.private_key_and_cert_chain_pem.bytes().decode())
    inline.get_by_label("Client key").fill(trustme.CA().private_key_pem.bytes().decode())
    submit(page, "Save and continue editing")
    expect(inline.get_by_text("The key does not belong to the certificate.")).to_be_visible()
    inline.get_by_label("Client key").fill(issued.private_key_pem.bytes().decode())
    submit(page, "Save and continue editing")
    expect(page.get_by_text("whsec_").or_(page.get_by_text("successfully")).first).to_be_visible()
    connection = Connection.objects.get()
    assert connection.secrets_set == ["url", "oauth2", "client_certificate", "client_key"]

    page.goto(f"/admin/deliveries/channel/{connection.channels.get().pk}/change/")
    assert "hush" not in page.content()
    for box in ("Remove the OAuth login settings", "Remove the client certificate and client key"):
        page.get_by_label(box).check()
    submit(page, "Save and continue editing")
    expect(page.get_by_label("Token URL")).to_be_hidden()
    assert Connection.objects.get().secrets_set == ["url"]
