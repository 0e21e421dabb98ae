import pytest
from django.core.exceptions import ValidationError
from hypothesis import given
from hypothesis import strategies as st

from capture.core.models import keyed_digest
from deliveries.models import Connection
from deliveries.queue.searching import digests_for
from deliveries.transports import pasting
from deliveries.transports.kinds import KINDS


def parse_members(texts, kind, region=""):
    return pasting.parse_members(texts, KINDS[kind].address, {"default_region": region})


@pytest.mark.parametrize(
    "pasted",
    [
        "ada@example.com,bo@example.com",
        "ada@example.com\tBo\t<bo@example.com>",
        " ADA@Example.COM ;\r\n\r\nbo@example.com; ada@example.com,",
        '"Lovelace, Ada; PhD" <ada@example.com>, Bo Bé <bo@example.com>',
        "Lovelace, Ada <ada@example.com>; Bé, Bo <bo@example.com>",
        "mailto:ada@example.com\nbo@example.com (Bo)",
        "\ufeffada @ example.com\u200b\u00a0\n'bo@example.com' <bo@example.com>",
    ],
)
def test_addresses_as_people_paste_them(pasted):
    assert parse_members([pasted], "mail") == ["ada@example.com", "bo@example.com"]


def test_a_domain_outside_ascii_stays_the_same_domain():
    assert parse_members(["a@Straße.example", "a@xn--strae-oqa.example"], "mail") == ["a@xn--strae-oqa.example"]


@pytest.mark.parametrize(
    "pasted",
    [
        "+1 (202) 555-0143",
        "(+1) 202.555.0143",
        "\u202a+1\u00a0202\u2011555\u20130143\u202c",
        "＋１２０２５５５０１４３",
        "tel:+1-202-555-0143",
        "Ada <+12025550143>",
        "Ada +1 202 555 0143 (mobile)",
        "(202) 555\u22120143",
        "1 202 555 0143; 011 1 202 555 0143",
    ],
)
def test_numbers_as_people_paste_them(pasted):
    assert parse_members([pasted], "sms", "US") == ["+12025550143"]


def test_a_trunk_zero_in_brackets_is_dropped():
    assert parse_members(["+44 (0)20 7946 0958"], "sms") == ["+442079460958"]


@pytest.mark.parametrize(
    ("kind", "entry"),
    [
        ("mail", "ada"),
        ("mail", "ada@example"),
        ("mail", "ada@example.com Bo <bo@example.com>"),
        ("mail", "jörg@example.com"),
        ("mail", "=?utf-8?q?bo?=@example.com"),
        ("mail", "100%s"),
        ("sms", "202 555 0143"),
        ("sms", "+1 555 0143"),
        ("sms", "+1 800 FLOWERS"),
        ("sms", "+1 202 555 0143 x12"),
        ("sms", "+12025550143 +12025550144"),
        ("sms", "ada@example.com"),
    ],
)
def test_what_cannot_be_an_address_is_refused_by_name(kind, entry):
    good = {"mail": "ok@example.com", "sms": "+12025550100"}[kind]
    with pytest.raises(ValidationError) as refusal:
        parse_members([f"{good}, {entry}"], kind)
    [message] = refusal.value.messages
    assert repr(entry) in message


@given(st.text("ab1+@.,;<>\"' ()\n\0é\u202a", max_size=30), st.sampled_from(["mail", "sms"]))
def test_any_text_is_refused_or_gives_addresses_that_read_back_the_same(text, kind):
    try:
        members = parse_members([text], kind, "DE")
    except ValidationError:
        return
    assert parse_members(members, kind) == members


@pytest.mark.parametrize(
    ("kind", "address", "masked"),
    [
        ("mail", "ada@example.com", "a***@example.com"),
        ("sms", "+12025550143", "+1*******143"),
        ("sms", "+6834002", "+683****"),
    ],
)
def test_masks(kind, address, masked):
    assert KINDS[kind].address.mask(address) == masked


def test_a_search_finds_a_member_in_any_spelling(live):
    Connection.objects.create(environment=live, name="Twilio", kind="twilio", settings={"default_region": "GB"})
    assert digests_for(" Ada <ADA@example.com>") == [keyed_digest("ada@example.com")]
    assert digests_for("ada@example.com, ") == [keyed_digest("ada@example.com")]
    Connection.objects.create(environment=live, kind="twilio", settings={"from_number": "+12025550100"})
    assert keyed_digest("+12025550143") in digests_for("(202) 555-0143")
    for typed in ("+44 20 7946 0958", "020 7946 0958", "0044 20 7946 0958", "442079460958"):
        assert keyed_digest("+442079460958") in digests_for(typed)
    for typed in ("Billing", "Team 442079460958", "12", "a***@example.com", "+1*******143", "@", ""):
        assert digests_for(typed) == []


def test_a_spreadsheets_next_cell_does_not_become_part_of_a_number():
    with pytest.raises(ValidationError, match="12"):
        parse_members(["+49 30 901820\t12"], "sms", "")
