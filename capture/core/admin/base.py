"""What Capture's admin pages share. Roles decide what a staff user may do; Django's model permissions do not."""

from collections.abc import Iterable
from typing import Any, TypeVar

from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.utils import unquote
from django.core.exceptions import BadRequest, PermissionDenied, ValidationError
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import capfirst

from capture.core import audit, sealing
from capture.core.actors import actor_of
from capture.core.admin.choices import AutocompleteWidget, MultipleChoiceField, could_be_id
from capture.core.admin.filters import parameters_of
from capture.core.admin.saving import SavingAdmin, acted
from capture.core.filters import TextField
from capture.core.models import AuditEntry, Environment
from capture.core.paging import page_of

M = TypeVar("M", bound=Model)

SEARCH_LENGTH = 500
# The page that confirms a deletion posts each id, and Django takes 1,000 fields in a request.
MOST_DELETED = 900
_SEARCH = TextField(
    required=False,
    max_length=SEARCH_LENGTH,
    error_messages={"max_length": f"Search with at most {SEARCH_LENGTH} characters."},
)


def admin_url(obj: Model, view: str = "change") -> str:
    return reverse(f"admin:{obj._meta.app_label}_{obj._meta.model_name}_{view}", args=[obj.pk])


def admin_link(obj: Model | None, text: object = None) -> SafeString | None:
    return format_html('<a href="{}">{}</a>', admin_url(obj), text or obj) if obj else None


def list_link(model: type[Model], text: object, **filters: object) -> SafeString:
    url = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist", query=filters)
    return format_html('<a href="{}">{}</a>', url, text)


def each_of(chosen: QuerySet[Any]) -> str:
    """Names what an action was done to, so that thousands of rows get one message."""
    return str(chosen[0]) if len(chosen) == 1 else f"each of {len(chosen):,} {chosen.model._meta.verbose_name_plural}"


def entered_in(request: HttpRequest) -> list[tuple[str, str]]:
    """The posted fields, for a page that asks first and then posts them again."""
    return [(name, value) for name, values in request.POST.lists() if name != "csrfmiddlewaretoken" for value in values]


class OperatorAdmin(SavingAdmin[M]):
    """For operators alone unless a subclass opens it."""

    # Names of `actions` that an object's own page also offers, as buttons.
    buttons: tuple[str, ...] = ()
    # Whether an object's page links to its entries in the audit log.
    has_admin_history = True
    show_facets = admin.ShowFacets.NEVER

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return request.user.is_superuser

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.is_superuser

    def has_change_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return request.user.is_superuser

    def has_delete_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return request.user.is_superuser

    def _get_obj_does_not_exist_redirect(self, request: HttpRequest, opts: Any, object_id: str) -> HttpResponse:
        raise Http404 if self.has_view_permission(request) else PermissionDenied

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Only what the list's filters offer. Django would take any lookup on any column, shown or not."""
        return any(lookup in parameters_of(self.model, item) for item in self.list_filter)

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[M], search_term: str) -> tuple[Any, bool]:
        try:
            text = _SEARCH.clean(search_term)
        except ValidationError as error:
            self.message_user(request, " ".join(error.messages), messages.ERROR)
            return queryset.none(), False
        return (self.search(request, queryset, text) if text else queryset), False

    def search(self, request: HttpRequest, queryset: QuerySet[M], text: str) -> QuerySet[M]:
        found, may_repeat = super().get_search_results(request, queryset, text)
        return found.distinct() if may_repeat else found

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        # The search form posts, so that an address in it gets into no URL.
        if "q" in request.POST or sealing.seal(request.GET.get("q", "")) != request.GET.get("q", ""):
            query = request.GET.copy()
            for paging in ("cursor", "p"):
                query.pop(paging, None)
            query["q"] = sealing.seal(request.POST.get("q", request.GET.get("q", "")).strip()[: SEARCH_LENGTH + 1])
            return redirect(f"{request.path}?{query.urlencode()}")
        # Django would ignore an action that it does not offer, and look up whatever is selected.
        if set(request.POST.getlist("action")) - {"", *self.get_actions(request)}:
            raise PermissionDenied("Your roles do not allow this action.")
        if not all(could_be_id(self.model, pk) for pk in request.POST.getlist(ACTION_CHECKBOX_NAME)):
            raise BadRequest("The selection holds something that is not an id.")
        title = capfirst(self.opts.verbose_name_plural)
        return super().changelist_view(request, {"title": title} | (extra_context or {}))

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name in self.autocomplete_fields:
            kwargs["widget"] = AutocompleteWidget(db_field, self.admin_site)
        return super().formfield_for_foreignkey(db_field, request, **kwargs)

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        return super().formfield_for_manytomany(db_field, request, form_class=MultipleChoiceField, **kwargs)

    def get_field_queryset(self, db: Any, db_field: Any, request: HttpRequest) -> Any:
        if db_field.related_model is Environment:
            return Environment.objects.select_related("project")
        return super().get_field_queryset(db, db_field, request)

    def get_view_on_site_url(self, obj: Any = None) -> str | None:
        return obj.get_absolute_url() if self.view_on_site and hasattr(obj, "get_absolute_url") else None

    def buttons_for(self, request: HttpRequest, obj: M) -> Iterable[str]:
        return self.buttons

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        context["has_admin_history"] = self.has_admin_history
        if obj := context["original"]:
            actions = self.get_actions(request)
            context["buttons"] = [found[1:] for name in self.buttons_for(request, obj) if (found := actions.get(name))]
        return super().render_change_form(request, context, *args, **kwargs)

    def response_action(
        self, request: HttpRequest, queryset: QuerySet[M], *args: Any, **kwargs: Any
    ) -> HttpResponse | None:
        deletes_all = request.POST.get("action") == "delete_selected" and request.POST.get("select_across") == "1"
        if deletes_all and queryset.count() > MOST_DELETED:
            cause = f"Nothing was deleted. Delete at most {MOST_DELETED} at a time: select a page, or search first."
            self.message_user(request, cause, messages.ERROR)
            return redirect(request.get_full_path())
        chosen = set(request.POST.getlist(ACTION_CHECKBOX_NAME))
        if chosen and request.POST.get("select_across") != "1" and queryset.filter(pk__in=chosen).count() < len(chosen):
            cause = "Nothing was done, because something that you chose is no longer in this list. Choose again."
            self.message_user(request, cause, messages.WARNING)
            return redirect(request.get_full_path())
        response = super().response_action(request, queryset, *args, **kwargs)
        if response and response.status_code == 302 and "from_button" in request.POST:
            return redirect(admin_url(self.model(pk=request.POST[ACTION_CHECKBOX_NAME])))
        return response

    def page(self, request: HttpRequest, template: str, **context: Any) -> HttpResponse:
        return TemplateResponse(
            request, template, self.admin_site.each_context(request) | {"opts": self.opts} | context
        )

    def show_secret(self, request: HttpRequest, *, title: str, secret: str, note: str) -> HttpResponse:
        """On a page of its own, so that no later page or stored message holds it."""
        return acted(self.page(request, "admin/secret.html", title=title, secret=secret, note=note))

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        obj = self.get_object(request, unquote(object_id))
        if obj is None or not self.has_view_permission(request, obj):
            return self._get_obj_does_not_exist_redirect(request, self.opts, object_id)
        entries = AuditEntry.objects.filter(subjects__kind=audit.noun_of(obj), subjects__object_id=obj.pk)
        if not actor_of(request).is_operator:
            entries = entries.filter(denied=False).exclude(action__in=["grant_role", "revoke_role"])
        return self.page(
            request,
            "admin/object_history.html",
            title=f"History of {obj}",
            object=obj,
            page=page_of(entries.order_by("-pk"), request.GET.get("cursor", "")),
            with_details=self.has_change_permission(request, obj),
        )

    def attempted(self, request: HttpRequest) -> tuple[str, list[M]]:
        """The audit log's name for a request that was denied, and its objects."""
        match: Any = request.resolver_match
        verbs = {"add": "create", "delete": "delete", "change": "change" if request.method == "POST" else "read"}
        action = f"{verbs.get(match.url_name.rpartition('_')[2], 'read')}_{audit.noun_of(self.model)}"
        if request.POST.get("action") in (self.actions or ()):
            action = request.POST["action"]
        ids = [unquote(match.kwargs.get("object_id", "")), *request.POST.getlist(ACTION_CHECKBOX_NAME)[:100]]
        return action, list(self.model._base_manager.filter(pk__in=[pk for pk in ids if could_be_id(self.model, pk)]))
