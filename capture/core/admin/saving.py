"""The admin saves and deletes through the same functions as the API. They validate, and they write the audit log."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import AdminErrorList
from django.core.exceptions import ValidationError
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse

from capture.core import writing
from capture.core.actors import Actor, actor_of
from capture.core.admin.forms import WriteForm
from capture.core.exceptions import Conflict

M = TypeVar("M", bound=Model)

_NOT_SAVED = "capture.not_saved"


@dataclass
class NotSavedError(Exception):
    """Rolls the write back, and has the form shown again."""

    errors: dict[str, list[ValidationError]] = field(default_factory=dict)
    # For a trial, such as Preview: the object as it would have been saved.
    tried: Any = None


def acted(response: Any) -> HttpResponse:
    """Marks a page as the result of a write, so that a repeat of the request gets the same page."""
    response.has_acted = True
    return response  # type: ignore[no-any-return]


class SavingAdmin(admin.ModelAdmin[M]):
    form = WriteForm
    # The label of a button that tries what is in the form and saves nothing. `try_out` does it.
    trial = ""
    # The form's names for the write's fields, where they differ.
    field_aliases: ClassVar[dict[str, str]] = {}

    def write(self, actor: Actor, obj: M, changes: dict[str, Any]) -> M:
        return writing.save_record(actor, obj, changes)

    def remove(self, actor: Actor, obj: M) -> None:
        writing.delete_record(actor, obj)

    def try_out(self, request: HttpRequest, obj: M, form: WriteForm) -> dict[str, Any]:
        """Returns the context that shows the result."""
        raise NotImplementedError

    def own_fields(self, request: HttpRequest, obj: M | None) -> dict[str, forms.Field]:
        """Extra form fields that depend on the request or the object."""
        return {}

    def get_form(self, request: HttpRequest, obj: M | None = None, change: bool = False, **kwargs: Any) -> Any:
        base, attributes = kwargs.pop("form", self.form), {"is_held": _NOT_SAVED in request.META}
        form = type(base.__name__, (base,), attributes | self.own_fields(request, obj))
        return super().get_form(request, obj, change=change, form=form, **kwargs)

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, form_url: str = "", extra_context: Any = None
    ) -> Any:
        try:
            return super().changeform_view(request, object_id, form_url, extra_context)
        except NotSavedError as stop:
            return self.show_unsaved(request, stop, object_id, form_url, extra_context)

    def show_unsaved(self, request: HttpRequest, stop: NotSavedError, *view_arguments: Any) -> HttpResponse:
        """The form again, with what was typed. It has no transaction, since a trial may wait for a server."""
        request.META[_NOT_SAVED] = stop
        return self._changeform_view(request, *view_arguments)  # type: ignore[attr-defined, no-any-return]

    def save_model(self, request: HttpRequest, obj: M, form: Any, change: bool) -> None:
        """Does nothing. `save_related` saves, since only it is given the inline forms."""

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        changes = form.changes | {each.prefix: [row.changes for row in _filled(each)] for each in formsets}
        try:
            saved = self.write(actor_of(request), form.instance, changes)
            self.check_saved(request, saved, form)
        except ValidationError as error:
            raise NotSavedError(error.update_error_dict({})) from None
        except Conflict as conflict:
            raise NotSavedError({"": [ValidationError(str(conflict))]}) from None
        if self.trial and "_try" in request.POST:
            raise NotSavedError(tried=saved)
        form.instance.refresh_from_db()
        if kept := [phrase for name, phrase in form.changed_meanwhile.items() if name not in changes]:
            self.message_user(request, f"Someone else's changes were kept: {'; '.join(kept)}.", messages.WARNING)

    def check_saved(self, request: HttpRequest, obj: M, form: WriteForm) -> None:
        """A last chance to raise ValidationError."""

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if stop := request.META.get(_NOT_SAVED):
            form, formsets = context["adminform"].form, [each.formset for each in context["inline_admin_formsets"]]
            rows = {f"{each.prefix}.{n}": row for each in formsets for n, row in enumerate(_filled(each))}
            for path, errors in stop.errors.items():
                prefix, _, name = self.field_aliases.get(path, path).rpartition(".")
                target = rows.get(prefix, form)
                target.add_error(name if name in target.fields else None, ValidationError(errors))
            context |= self.try_out(request, stop.tried, form) if stop.tried else {}
            context["errors"] = AdminErrorList(form, formsets)
        for name in request.FILES.keys() & context["adminform"].form.fields.keys():
            # A browser empties a file's field, and the next Save would go through without it.
            if not context["adminform"].form.has_error(name):
                context["adminform"].form.add_error(name, "Choose the file again, since nothing was saved.")
        return super().render_change_form(request, context | {"trial": self.trial}, *args, **kwargs)

    def response_add(self, request: HttpRequest, obj: M, post_url_continue: str | None = None) -> HttpResponse:
        return acted(super().response_add(request, obj, post_url_continue))

    def delete_model(self, request: HttpRequest, obj: M) -> None:
        self.remove(actor_of(request), obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[M]) -> None:
        for obj in queryset:
            self.delete_model(request, obj)

    def _keep_no_log(self, *args: Any, **kwargs: Any) -> Any:
        """The audit log takes the place of the admin's own."""

    construct_change_message = log_addition = log_change = log_deletions = _keep_no_log


def _filled(formset: Any) -> list[WriteForm]:
    return [form for form in formset.forms if form.cleaned_data]
