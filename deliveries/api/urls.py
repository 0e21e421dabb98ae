from django.urls import path
from rest_framework.routers import SimpleRouter

from deliveries.api.channels import ChannelViewSet
from deliveries.api.connections import ConnectionViewSet
from deliveries.api.declarations import ConnectionByKeyView, EndpointByKeyView
from deliveries.api.deliveries import DeliveryViewSet
from deliveries.api.endpoints import EndpointViewSet
from deliveries.api.reports import take_report
from deliveries.api.roles import EndpointRoleView, ProjectRoleView
from deliveries.api.suppressions import SuppressionViewSet

router = SimpleRouter(trailing_slash=False, use_regex_path=False)
router.register("endpoints", EndpointViewSet, "api-endpoint")
router.register("channels", ChannelViewSet, "api-channel")
router.register("connections", ConnectionViewSet, "api-connection")
router.register("deliveries", DeliveryViewSet, "api-delivery")
router.register("suppressions", SuppressionViewSet, "api-suppression")

urlpatterns = [
    # First, or a key such as "secret" would be taken for an action on the endpoint "by-key".
    path("endpoints/by-key/<path:key>", EndpointByKeyView.as_view(), name="api-endpoint-by-key"),
    path("connections/by-key/<path:key>", ConnectionByKeyView.as_view(), name="api-connection-by-key"),
    *router.urls,
    path("endpoints/<id>/roles/<username>", EndpointRoleView.as_view(), name="api-endpoint-role"),
    path("endpoints/<id>/group-roles/<path:group>", EndpointRoleView.as_view(), name="api-endpoint-group-role"),
    path("projects/<slug>/roles/<username>", ProjectRoleView.as_view(), name="api-project-role"),
    path("projects/<slug>/group-roles/<path:group>", ProjectRoleView.as_view(), name="api-project-group-role"),
    path("<provider>/status/<delivery_id>", take_report, name="provider-report"),
]
