"""The admin site. This module loads before the models do, so it imports what needs them where it is used."""

from typing import Any

from django.contrib import admin
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

MENU = {
    "Sending": ["Endpoint", "Channel", "Connection", "Source", "EventType"],
    "History": ["Message", "Delivery", "FailureEvent", "Job", "Erasure"],
    "Access": ["User", "Group", "ApiKey", "AuditEntry"],
    "Projects and plans": ["Project", "Portal", "Plan"],
}


class AdminSite(admin.AdminSite):
    site_header = site_title = "Capture"
    index_title = "Overview"
    index_template = "console/home.html"
    audit_action = "read_admin"

    def has_permission(self, request: HttpRequest) -> bool:
        """False leads to the login page, which is no help to someone who is logged in."""
        if request.user.is_active and not (request.user.is_staff or request.user.is_superuser):
            raise PermissionDenied("You have no access to the admin.")
        return request.user.is_active

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        from capture.core.repeats import acts_once

        return super().admin_view(acts_once(view), cacheable)

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """There is one login page."""
        return redirect_to_login(request.GET.get("next") or reverse("admin:index"))

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        """There is one page that changes a password."""
        return redirect("password")

    def logout(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return super().logout(request, extra_context) if request.method == "POST" else redirect("home")

    def get_urls(self) -> list[Any]:
        # The view_on_site redirect would tell anyone whether an id exists.
        return [url for url in super().get_urls() if getattr(url, "name", None) != "view_on_site"]

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        """Grouped by what an operator does rather than by Python package."""
        allowed = {
            model["object_name"]: model for app in super().get_app_list(request, app_label) for model in app["models"]
        }
        return [
            {"name": title, "app_label": names[0].lower(), "app_url": models[0]["admin_url"], "models": models}
            for title, names in MENU.items()
            if (models := [allowed[name] for name in names if name in allowed])
        ]

    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        from capture.console.home import overview

        return super().index(request, overview(request))

    def autocomplete_view(self, request: HttpRequest) -> Any:
        from deliveries.admin.visibility import Autocomplete

        return Autocomplete.as_view(admin_site=self)(request)
