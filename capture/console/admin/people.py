from collections.abc import Sequence
from typing import Any

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.forms import AdminUserCreationForm, UserChangeForm
from django.contrib.auth.models import Group
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html_join
from django.utils.text import capfirst

from capture.core import identities, people
from capture.core.actors import Actor, actor_of
from capture.core.admin.base import admin_url, each_of, list_link
from capture.core.admin.filters import ConditionFilter
from capture.core.admin.forms import WriteForm, secret_input
from capture.core.models import User
from capture.core.pages.accounts import refuse_password
from deliveries.admin.roles import GrantsRoles

SET_BY_PROVIDER = "Set at each login, from the groups that the provider names."

admin.site.unregister(Group)


class NamesMemberships(GrantsRoles):
    """The page that confirms a deletion lists memberships, which Django would call "User_groups object (1)"."""

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        lines, *rest = super().get_deleted_objects(objs, request)
        rows: Any = User.groups.through.objects.filter(**{f"{self.opts.model_name}__in": objs})
        label = capfirst(rows.model._meta.verbose_name)
        names = {f"{label}: {row}": f"{label}: {row.user} in {row.group}" for row in rows.select_related()}

        def named(line: Any) -> Any:
            return [named(each) for each in line] if isinstance(line, list) else names.get(line, line)

        return named(lines), *rest


class AccessFilter(ConditionFilter):
    title = parameter_name = "access"
    conditions = {
        "operator": Q(is_active=True, is_superuser=True),
        "admin_access": Q(is_active=True, is_superuser=False, is_staff=True, is_service_account=False),
        "support_pages": Q(is_active=True, is_superuser=False, is_staff=False, is_service_account=False),
        "service_account": Q(is_active=True, is_service_account=True),
        "deactivated": Q(is_active=False),
    }


class UserForm(WriteForm, UserChangeForm[User]):
    pass


class NewUserForm(WriteForm, AdminUserCreationForm[User]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in ("password1", "password2"):
            self.fields[name].widget = secret_input()
        self.fields["usable_password"].help_text = "Without a password, the person needs single sign-on to log in."

    def validate_passwords(self, *args: Any, **kwargs: Any) -> None:
        if self.cleaned_data.get("is_service_account") or not settings.CAPTURE_PASSWORD_LOGIN:
            self.cleaned_data["usable_password"] = "false"  # noqa: S105
        super().validate_passwords(*args, **kwargs)

    def _post_clean(self) -> None:
        """Django's form checks the password, and puts its hash on the new user."""
        AdminUserCreationForm._post_clean(self)  # type: ignore[attr-defined]

    @property
    def changes(self) -> dict[str, Any]:
        return {name: value for name, value in super().changes.items() if "password" not in name}


@admin.register(User)
class UserAdmin(NamesMemberships, auth_admin.UserAdmin[User]):
    form = UserForm
    list_display = ["username", "email", "access", "last_login"]
    list_filter = [AccessFilter, "groups"]
    actions = buttons = ("unlock_user",)
    readonly_fields = ["keys", "last_login", "date_joined"]
    filter_horizontal = ["groups"]
    fieldsets = [
        (None, {"fields": ["username", "is_service_account", "password", "first_name", "last_name", "email"]}),
        ("Access", {"fields": ["is_active", "is_staff", "is_superuser", "groups", "last_login", "date_joined"]}),
    ]
    add_fieldsets = [
        (None, {"fields": ["username", "is_service_account", "usable_password", "password1", "password2"]})
    ]
    service_account_fieldsets = [
        (None, {"fields": ["username", "is_service_account", "keys"]}),
        ("Access", {"fields": ["is_active", "is_superuser", "groups", "date_joined"]}),
    ]

    def get_fieldsets(self, request: HttpRequest, obj: User | None = None) -> Any:
        usual = super().get_fieldsets(request, obj)
        own: Any = self.service_account_fieldsets if obj and obj.is_service_account else usual
        if not settings.CAPTURE_PASSWORD_LOGIN:
            own = [(title, {"fields": [n for n in part["fields"] if "password" not in n]}) for title, part in own]
        sign_on = [("Single sign-on", {"fields": ["known_as", "claimed_groups"]})] * hasattr(obj, "identity")
        return [*own, *sign_on, *self.role_fieldsets(request, obj)]

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return request.user.is_superuser and obj != request.user

    def get_deleted_objects(self, objs: Sequence[User] | QuerySet[User], request: HttpRequest) -> Any:
        """Django would say that the operator may not delete users at all."""
        if request.user in objs:
            return [], {}, set(), [f"{request.user} is your own account, which only another operator can delete."]
        return super().get_deleted_objects(objs, request)

    def buttons_for(self, request: HttpRequest, obj: User) -> tuple[str, ...]:
        recent = AccessAttempt.objects.filter(attempt_time__gt=timezone.now() - settings.AXES_COOLOFF_TIME)
        lock_outs = recent.filter(username=obj.username, failures_since_start__gte=settings.AXES_FAILURE_LIMIT)
        return self.buttons if lock_outs.exists() else ()

    def get_form(self, request: HttpRequest, obj: User | None = None, change: bool = False, **kwargs: Any) -> Any:
        """Operators cannot shut themselves out, so the site always keeps one."""
        if obj and identities.follows_provider(obj):
            kwargs["help_texts"] = {"groups": SET_BY_PROVIDER}
        form = super().get_form(request, obj, change=change, form=UserForm if obj else NewUserForm, **kwargs)
        if obj == request.user:
            for name in ("is_active", "is_superuser", "is_service_account"):
                form.base_fields[name].disabled = True
                form.base_fields[name].help_text = "Only another operator can change this for you."
        if obj and settings.CAPTURE_OIDC_OPERATOR_GROUP and identities.follows_provider(obj):
            form.base_fields["is_superuser"].disabled = True
            form.base_fields["is_superuser"].help_text = SET_BY_PROVIDER
        return form

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> Any:
        """The next login would undo a change to the groups."""
        kept_in_step = ["groups"] if obj and identities.follows_provider(obj) else []
        return [*super().get_readonly_fields(request, obj), "known_as", "claimed_groups", *kept_in_step]

    def user_change_password(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if not settings.CAPTURE_PASSWORD_LOGIN:
            return refuse_password(request)
        return super().user_change_password(request, *args, **kwargs)

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        wording = {
            "is_staff": ("Admin access", "May open the admin. The roles below decide what they see there."),
            "is_superuser": ("Operator", "May do everything."),
            "is_service_account": ("Service account", "Cannot log in. It holds roles and API keys for a program."),
            "groups": ("Groups", "The user also has the roles of these groups."),
        }
        if db_field.name in wording:
            kwargs["label"], kwargs["help_text"] = wording[db_field.name]
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def write_own(self, actor: Actor, obj: User, changes: dict[str, Any]) -> User:
        return people.save_user(actor, obj, changes)

    def log_change(self, request: HttpRequest, obj: User, message: Any) -> Any:
        if "password1" in request.POST or "unset-password" in request.POST:
            people.note_new_password(actor_of(request), obj)

    @admin.display
    def access(self, user: User) -> str:
        if not user.is_active:
            return "Deactivated"
        if user.is_service_account:
            return "Service account, operator" if user.is_superuser else "Service account"
        return "Operator" if user.is_superuser else "Admin access" if user.is_staff else "Support pages"

    @admin.display(description="API keys")
    def keys(self, user: User) -> str:
        held = [(admin_url(key), key) for key in user.api_keys.filter(revoked_at=None).order_by("name")]
        adding = (reverse("admin:capture_apikey_add", query={"user": user.pk}), "Add a key")
        return format_html_join(" · ", '<a href="{}">{}</a>', [*held, adding])

    @admin.display
    def known_as(self, user: User) -> str:
        return str(user.identity)

    @admin.display(description="Provider's groups")
    def claimed_groups(self, user: User) -> str:
        return ", ".join(user.identity.claimed_groups) or "The provider sent no groups at the last login."

    @admin.action(description="End lock-out", permissions=["change"])
    def unlock_user(self, request: HttpRequest, queryset: QuerySet[User]) -> None:
        for user in queryset:
            people.unlock_user(actor_of(request), user)
        self.message_user(request, f"The failed logins of {each_of(queryset)} are forgotten.")


@admin.register(Group)
class GroupAdmin(NamesMemberships):
    list_display = ["name", "members"]
    search_fields = ordering = ("name",)
    readonly_fields = ["members"]

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).annotate(member_count=Count("user"))

    def get_fieldsets(self, request: HttpRequest, obj: Group | None = None) -> Any:
        return [(None, {"fields": ["name", "members"] if obj else ["name"]}), *self.role_fieldsets(request, obj)]

    @admin.display(ordering="member_count")
    def members(self, group: Any) -> str:
        return list_link(User, group.member_count, groups__id__exact=group.pk)
