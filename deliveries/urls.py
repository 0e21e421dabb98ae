from django.urls import include, path

from deliveries.pages.deliveries import DeliveriesPage, DeliveryAction, DeliveryPage
from deliveries.pages.endpoints import EndpointAction, EndpointPage, EndpointsPage
from deliveries.pages.suppressions import NewSuppressionPage, RemoveSuppression, SuppressionsPage
from deliveries.pages.unsubscribe import unsubscribe

urlpatterns = [
    path("api/", include("deliveries.api.urls")),
    path("deliveries", DeliveriesPage.as_view(), name="deliveries"),
    path("deliveries.csv", DeliveriesPage.as_view(export=True), name="deliveries-csv"),
    path("deliveries/<pk>", DeliveryPage.as_view(), name="delivery"),
    *(
        path(f"deliveries/<pk>/{action}", DeliveryAction.as_view(), {"action": action}, name=action)
        for action in DeliveryAction.ACTIONS
    ),
    path("suppressions", SuppressionsPage.as_view(), name="suppressions"),
    path("suppressions/new", NewSuppressionPage.as_view(), name="new-suppression"),
    path("suppressions/<pk>/remove", RemoveSuppression.as_view(), name="remove-suppression"),
    path("unsubscribe/<path:token>", unsubscribe, name="unsubscribe"),
    path("endpoints", EndpointsPage.as_view(), name="endpoints"),
    path("endpoints.csv", EndpointsPage.as_view(export=True), name="endpoints-csv"),
    path("endpoints/<pk>", EndpointPage.as_view(), name="endpoint"),
    *(
        path(f"endpoints/<pk>/{action}", EndpointAction.as_view(), {"action": action}, name=action)
        for action in ("pause", "resume", "enable", "send-waiting")
    ),
]
