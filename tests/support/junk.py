"""Values that nobody should type, in each field of an admin form."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.datastructures import MultiValueDict

from tests.support.admin import Page

HUGE_NUMBER, HUGE_TEXT = "9" * 30, "<'\"%_\\{{ ☃\u2028" + "é " * 30_000
JUNK = ["", "\0", HUGE_NUMBER, HUGE_TEXT]


def junk_that_breaks(client, path, *, one_at_a_time=True):
    """All fields at once tries each one's own checks. One at a time also reaches the form's, and the database."""
    response = client.get(path)
    page, fields = Page(response), _fields_of(response.context)
    names = sorted(name for name in page.names if not name.endswith("_FORMS"))
    cases = [dict.fromkeys(names, junk) for junk in JUNK]
    if one_at_a_time:
        cases.append({})
        for name in names:
            new = [junk for junk in JUNK if junk != page.values.get(name)]
            refused = [junk for junk in new if name in fields and _refuses(fields[name], junk)]
            # Whichever value a field refuses, the rest of the form sees only that the field is missing.
            cases += [{name: junk} for junk in new if junk not in refused[1:]]
    client.raise_request_exception, broken = False, []
    for case in cases:
        with transaction.atomic():
            if client.post(path, page.values | case).status_code >= 500:
                broken.append({name: junk[:9] for name, junk in case.items()})
            transaction.set_rollback(True)
    return broken


def _fields_of(context):
    inlines = [form for inline in context["inline_admin_formsets"] for form in inline.formset]
    return {bound.html_name: bound.field for form in [context["adminform"].form, *inlines] for bound in form}


def _refuses(field, junk):
    try:
        field.clean(field.widget.value_from_datadict(MultiValueDict({"field": [junk]}), {}, "field"))
    except ValidationError:
        return True
    return False
