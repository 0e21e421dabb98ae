"""What a bounce or a complaint is taken to mean."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deliveries.transports.kinds.mail import reports
from tests.support.mail_reports import bounce, complaint, report
from tests.support.mailbox import Mail

ID, DIGEST, ADA = "dlv_" + "0" * 28, "a" * 32, "ada@example.com"
MAIL = Mail([ADA], f"To: {ADA}\r\nX-Capture-Ref: {reports.reference_to(ID, DIGEST, 1)}\r\n\r\nHello".encode(), ())
GUESS = "550 5.1.351 Remote server returned unknown recipient or mailbox unavailable -> "


def read(raw):
    found = reports.read(raw, "capture@example.com")
    return [(each.address, each.report.reason, each.report.suppresses) for each in found]


@pytest.mark.parametrize(
    ("status", "diagnosis", "ending", "suppresses"),
    [
        ("5.1.1", "550-5.1.1 No account\n    550 5.1.1 by that name", "(5.1.1): no such mailbox.", True),
        ("5.1.10", "550 5.1.10 RESOLVER.ADR.RecipientNotFound", "(5.1.10): no such mailbox.", True),
        ("5.0.0 (permanent failure)", "550 Unknown user", "(5.0.0): no such mailbox.", True),
        ("5.1.351", GUESS + "550 User unknown", "(5.0.0): no such mailbox.", True),
        ("5.1.351", GUESS + "550 Not today", "(5.0.0).", False),
        ("5.0.0", "552 5.2.2 Over quota", "(5.2.2): the mailbox is full.", False),
        ("5.0.0", "554 Host 5.1.1.9 is listed", "(5.0.0).", False),
        ("5.7.1", "550 5.7.1 Spam", "(5.7.1): the recipient's server has a policy that forbids it.", False),
        ("4.4.7", "Expired", "(4.4.7): the server gave up trying.", False),
        ("4.1.1", "450 4.1.1 User unknown", "(4.1.1): no such mailbox.", False),
    ],
)
def test_only_a_mailbox_that_does_not_exist_is_suppressed(status, diagnosis, ending, suppresses):
    expected = (ADA, f"The mail bounced {ending}", "no_mailbox" if suppresses else None)
    assert read(bounce(MAIL, status, diagnosis)) == [expected]


@pytest.mark.parametrize("quoted_as", ["message/rfc822", "text/rfc822-headers", "text/plain"])
def test_the_reference_is_found_however_the_mail_is_quoted(quoted_as):
    assert [address for address, *_ in read(bounce(MAIL, quoted_as=quoted_as, to="<Ada@Example.COM>"))] == [ADA]


def test_an_address_that_forwards_to_a_dead_one_is_not_dead():
    found = read(bounce(MAIL, to="old@example.org", more=f"Original-Recipient: rfc822;{ADA}\n"))
    assert (ADA, "The mail was forwarded, and bounced there (5.1.1): no such mailbox.", None) in found


def test_a_bounce_with_an_empty_status_part():
    raw = report(MAIL, "delivery-status", "", headers=f"X-Failed-Recipients: {ADA}\n")
    assert read(raw) == [(ADA, "The mail bounced.", None)]


@pytest.mark.parametrize(("to", "address"), [(ADA, ADA), (None, ""), ("redacted@example.com", "")])
def test_a_complaint_need_not_say_who_complained(to, address):
    assert read(complaint(MAIL, to=to)) == [(address, "The recipient reported it as spam.", "complaint")]


def test_what_says_nothing_final_of_a_mail_that_capture_sent():
    headers = f"Message-ID: <{ID}@example.com>\r\nX-Capture-Ref: {ID}.{DIGEST}.1.{'0' * 24}\r\n\r\n"
    unsigned = Mail([ADA], headers.encode(), ())
    for raw in (
        *(bounce(MAIL, "4.4.1", action=action) for action in ("delayed", "delivered", "relayed")),
        *(complaint(MAIL, feedback) for feedback in ("not-spam", "auth-failure")),
        report(MAIL, "disposition-notification", f"Final-Recipient: rfc822; {ADA}\nDisposition: displayed\n"),
        bounce(unsigned),
        bounce(MAIL).replace(ID.encode(), b"dlv_" + b"1" * 28),
        bounce(MAIL).replace(DIGEST.encode(), b"b" * 32),
        b"Content-Type: message/rfc822\r\n\r\n" + bounce(MAIL),
        b"Content-Type: message/rfc822\r\n\r\n" * 5000,
    ):
        assert read(raw) == []


@given(st.integers(0, len(bounce(MAIL))), st.integers(0, 40), st.binary(max_size=20), st.booleans())
def test_a_damaged_report_names_no_other_delivery(start, length, junk, is_bounce):
    raw = bounce(MAIL) if is_bounce else complaint(MAIL, to=ADA)
    found = reports.read(raw[:start] + junk + raw[start + length :], "capture@example.com")
    assert {each.delivery_id for each in found} <= {ID}
