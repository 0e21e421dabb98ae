from django.contrib import admin
from django.contrib.auth.decorators import login_required
from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from capture.core.api.audit import AuditView
from capture.core.api.customers import PortalLinkView
from capture.core.api.errors import bad_request, server_error, unknown_route
from capture.core.models import Scope
from capture.core.pages.accounts import LoginLinkView, LoginView, LogoutView, PasswordChangeView

handler400, handler500 = bad_request, server_error


class SchemaView(SpectacularAPIView):
    admits = {Scope.READ: {"get"}}


urlpatterns = [
    path("", include("messages_app.urls")),  # First, since most requests are publishes.
    path("login", LoginView.as_view(), name="login"),
    path("login/link", LoginLinkView.as_view(), name="login-link"),
    path("logout", LogoutView.as_view(), name="logout"),
    path("password", PasswordChangeView.as_view(), name="password"),
    path("admin/", admin.site.urls),
    path("", include("capture.console.urls")),
    path("", include("deliveries.urls")),
    path("", include("failures.urls")),
    path("portal/", include("capture.portal.urls")),
    path("api/audit", AuditView.as_view(), name="api-audit"),
    path("api/customers/<path:customer_id>/portal-link", PortalLinkView.as_view(), name="api-portal-link"),
    path("api/schema", SchemaView.as_view(), name="api-schema"),
    path("api/docs", login_required(SpectacularSwaggerSplitView.as_view(url_name="api-schema")), name="api-docs"),
    re_path(r"^api/", unknown_route),
]
