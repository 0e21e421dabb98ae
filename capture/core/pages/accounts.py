from typing import Any

from django.conf import settings
from django.contrib.auth import views
from django.contrib.messages.views import SuccessMessageMixin
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse_lazy
from django.utils.decorators import method_decorator
from django.views import View
from django.views.decorators.cache import never_cache

from capture.core import audit, logins, people
from capture.core.actors import Actor, actor_of
from capture.core.models import User
from capture.core.origins import client_ip

# In the session after a logout. The provider then asks who is there, although its own session goes on.
LOGGED_OUT = "logged_out"


def refuse_password(request: HttpRequest) -> HttpResponse:
    context = {"title": "Passwords are not used here", "cause": "Everyone logs in by single sign-on."}
    return render(request, "400.html", context, status=403)


class LoginView(views.LoginView):
    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        offers = {"by_sso": bool(settings.CAPTURE_OIDC_ISSUER), "by_password": settings.CAPTURE_PASSWORD_LOGIN}
        return super().get_context_data(**offers, **kwargs)

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return super().post(request, *args, **kwargs) if settings.CAPTURE_PASSWORD_LOGIN else refuse_password(request)


@method_decorator(never_cache, "dispatch")
class LoginLinkView(View):
    """Opening the link does not use it up, since chat programs open links to preview them."""

    def holder(self) -> User | None:
        return logins.user_of_link(self.request.GET.get("user", ""), self.request.GET.get("token", ""))

    def get(self, request: HttpRequest) -> HttpResponse:
        user = self.holder()
        return render(request, "registration/link.html", {"holder": user}, status=200 if user else 400)

    def post(self, request: HttpRequest) -> HttpResponse:
        if not (user := self.holder()):
            return self.get(request)
        audit.record(Actor(user, ip=client_ip(request)), "use_login_link", user)
        logins.log_in(request, user)
        return redirect("home")


class LogoutView(views.LogoutView):
    http_method_names = ["get", "post"]

    def get(self, request: HttpRequest, *args: object, **kwargs: object) -> HttpResponse:
        return redirect("home")

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        response = super().post(request, *args, **kwargs)
        if settings.CAPTURE_OIDC_ISSUER:
            request.session[LOGGED_OUT] = True
        return response


class PasswordChangeView(SuccessMessageMixin[BaseForm], views.PasswordChangeView):
    template_name = "registration/password.html"
    success_url = reverse_lazy("messages")
    success_message = "Your password is changed."

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not settings.CAPTURE_PASSWORD_LOGIN:
            return refuse_password(request)
        return super().dispatch(request, *args, **kwargs)

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)
        people.note_new_password(actor_of(self.request), form.user)
        return response
