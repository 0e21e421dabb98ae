from django.urls import path
from django.views.generic import RedirectView

from capture.console import sso
from capture.console.prometheus import PrometheusView

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="messages"), name="home"),
    path("login/sso", sso.BeginView.as_view(), name="sso"),
    path("login/sso/callback", sso.CallbackView.as_view(), name="sso-callback"),
    path("api/metrics", PrometheusView.as_view(), name="api-metrics"),
]
