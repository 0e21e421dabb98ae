import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.shortcuts import redirect

from capture.core.exceptions import Conflict
from capture.core.models import FirstAnswer
from capture.core.repeats import acts_once


@pytest.fixture
def submit(rf, operator):
    def submit(view, **fields):
        request = rf.post("/form", {"csrfmiddlewaretoken": "shown-once", **fields})
        request.user = operator
        return acts_once(view)(request)

    return submit


def test_a_form_that_is_sent_again_with_another_file_is_no_repeat(submit):
    saved = []

    def save(request):
        saved.append(request.FILES["logo"].read())
        return redirect("/")

    for content in (b"old", b"old", b"new"):
        assert submit(save, logo=SimpleUploadedFile("logo.png", content)).status_code == 302
    assert saved == [b"old", b"new"]


def test_only_a_repeat_is_told_that_it_was_already_done(submit):
    def refuse(request):
        raise Conflict("The endpoint is disabled.")

    refusal = submit(refuse)
    assert refusal.status_code == 409
    assert "The endpoint is disabled." in refusal.text
    assert "Already done" not in refusal.text

    assert submit(lambda request: redirect("/")).status_code == 302
    FirstAnswer.objects.update(answer_until="2020-01-01T00:00Z")
    assert "Already done" in submit(refuse).text
