import phonenumbers
import pytest
from django.core.exceptions import ValidationError
from hypothesis import given, settings
from hypothesis import strategies as st
from phonenumbers import PhoneNumberFormat, PhoneNumberType

from deliveries.transports.kinds import KINDS
from deliveries.transports.pasting import read_paste

ADA, BO = "ada@example.com", "bo@example.com"


def read(text, kind="mail", region=""):
    return read_paste([text], KINDS[kind].address, {"default_region": region})


def refusal(*args):
    with pytest.raises(ValidationError) as refused:
        read(*args)
    return " ".join(refused.value.messages)


@pytest.mark.parametrize(
    "pasted",
    [
        f"First Name,Last Name,Email\nAda,Lind,{ADA}\nBo,Berg,{BO}",
        f'\ufeff"Name","E-mail Address"\r\n"Lind, Ada","{ADA}"\r\n"Berg,\r\nBo","{BO}"\r\n,\r\n',
        f"sep=;\nTeam list;;\n\nName;E-Mail-Adresse;Adresse\nLind, Ada;{ADA};Weg 1, Ulm\nBerg, Bo;{BO};\nCy;;",
        f"Name,Email,Manager\nAda,{ADA},boss@example.com\nBo,{BO},boss@example.com",
        f"Ada, Lind, {ADA}\nBo, Berg, {BO}",
        f"Ada Lind\t{ADA}\nBo Berg\t{BO}\n",
        f"\t{ADA}\t@ada\nBo\t{BO}\t",
        f"{ADA}\t+1 202 555 0143\r{BO}\t",
        f"Email\n{ADA}\n{BO}",
        f"Name;Email\nAda\tLind;{ADA}\nBo;{BO}",
        f"St.John, Ada <{ADA}>; Berg, Bo <{BO}>",
        f'Name,Emails\nBoth,"{ADA}; {BO}"',
        f"To: Lind, Ada <{ADA}>; Berg, Bo <{BO}>",
        f"An: Lind, Ada (Sales, EMEA) <{ADA}>\nCc: O'Berg Jr., Bo <{BO}>;",
        f"Lind, Ada <{ADA}>, Berg, Bo <{BO}>",
        f"To: {ADA} <{ADA}>; Bo <{BO}<mailto:{BO}>>",
        f"- {ADA}\n• {BO}",
        f"{ADA}  {BO} ",
    ],
)
def test_a_list_or_a_table_gives_its_addresses(pasted):
    assert list(read(pasted).addresses) == [ADA, BO]


@pytest.mark.parametrize(
    ("pasted", "named"),
    [
        (f"Name,Email\nAda,{ADA}\nBo,bo.example.com", "bo.example.com"),
        (f"Bo\tbo.gmail.com\nAda\t{ADA}", "bo.gmail.com"),
        (f"bo.mail.com\n{ADA}", "bo.mail.com"),
        (f"bo.example.com, Ada <{ADA}>", "bo.example.com"),
        (f"{ADA}, oops\n{BO}", "oops"),
        (f"Name,Email\nLind, Ada,{ADA}\nBo,{BO}", "Ada"),
        (f"Email,Manager's email\n{ADA},{BO}", "Manager's email"),
        (f"Ada\t{ADA}\tboss@example.com", "Ada"),
        (f'Name,Email\n"Ada,{ADA}\nBo,{BO}', "Name"),
        ("Name,Email", "Name"),
    ],
)
def test_nobody_is_dropped_or_added_on_a_guess(pasted, named):
    assert named in refusal(pasted)


def test_a_paste_tells_what_it_left_out():
    paste = read(f"Name,Email\nAda,{ADA}\nCy,")
    assert (paste.addresses, paste.left_out) == ({ADA: f"Ada, {ADA}"}, ["Name, Email", "Cy"])


@pytest.mark.parametrize(
    "pasted",
    [
        "+49 (0) 171 / 392 00 42",
        "+49.1713920042",
        "+49.171.392.0042",
        "0171.3920042",
        "0171/3920042",
        "0049 171 3920042",
        "1713920042",
        "'+491713920042",
        '="+491713920042"',
        "Mobil: 0171 3920042",
        "Ada Lind\t+49 171 3920042",
        "1\tAda\t+49 171 3920042\tada2@example.com",
        "Name;Customer number;Handy;Since\nAda;30123456;0171 3920042;2024-01-05",
    ],
)
def test_spellings_of_one_number(pasted):
    assert list(read(pasted, "sms", "DE").addresses) == ["+491713920042"]


@pytest.mark.parametrize(
    "pasted",
    [
        "+491713920042.0",
        "+491713920042.00",
        "+49.171.3920042.0",
        "+4930901820.0",
        "491713920042.0",
        "4.91714E+11",
        "+491713920042¹",
        "+49 171 3920042 1",
        "+49 171 3920042 (2)",
        "+49 171 3920042/43",
        "+49 171 3920042 2024",
        "1. +49 171 3920042",
        "2. 0171 3920042",
        "+49 0049 171 3920042",
        "+49 +49 171 3920042",
        "+49 171 3920042 Bo <+49 171 3920043>",
        "491713920042",
        "15123456789",
        "447400123456",
        "10115",
    ],
)
def test_what_could_be_another_number_is_refused_by_name(pasted):
    assert pasted[:12] in refusal(pasted, "sms", "DE")


@pytest.mark.parametrize(
    "pasted",
    ["Code,Phone\n44,07400 123456", "Ada\t+49 171 392004\t2", "03301\t123456", "+49 171\t3920042", "+491713920042,0"],
)
def test_a_number_in_several_columns_is_refused(pasted):
    assert refusal(pasted, "sms", "DE")


def examples(*types):
    regions = sorted(phonenumbers.SUPPORTED_REGIONS)
    found = ((region, phonenumbers.example_number_for_type(region, each)) for region in regions for each in types)
    return [(region, number) for region, number in found if number]


def spellings(number):
    forms = (PhoneNumberFormat.E164, PhoneNumberFormat.INTERNATIONAL, PhoneNumberFormat.NATIONAL)
    return [phonenumbers.format_number(number, form) for form in forms]


def test_every_countrys_usual_spellings_are_read():
    for region, number in examples(PhoneNumberType.MOBILE, PhoneNumberType.FIXED_LINE):
        for spelling in (usual := spellings(number)):
            assert list(read(spelling, "sms", region).addresses) == usual[:1]


# Where lengths vary, stray digits are the likeliest to make another number.
VARYING = [each for each in examples(PhoneNumberType.MOBILE) if each[0] in ("DE", "AT", "FI", "ID", "IT", "BR", "NZ")]
BEFORE = ["", "'", "Ada\t", "7\t", "7. ", "7) ", "Ada: ", "- ", "Phone\n", "Id,Phone\n12,"]
AFTER = ["", ".0", ".00", ".5", ",0", ",00", "\t1", "\t12", ";7", " 1", " (2)", "/3", " x12", "²", "E+00", "\tAda"]


@settings(max_examples=1000, derandomize=True)
@given(st.sampled_from(VARYING) | st.sampled_from(examples(PhoneNumberType.MOBILE)), st.data())
def test_a_pasted_number_never_becomes_another(example, data):
    usual = spellings(example[1])
    spelling = data.draw(st.sampled_from([*usual, usual[0][1:], usual[1].replace(" ", ".")]))
    pasted = data.draw(st.sampled_from(BEFORE)) + spelling + data.draw(st.sampled_from(AFTER))
    try:
        paste = read(pasted, "sms", example[0])
    except ValidationError:
        return
    assert list(paste.addresses) == usual[:1], pasted
