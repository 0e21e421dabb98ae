from django.urls import path
from rest_framework.routers import SimpleRouter

from messages_app.api.event_types import CatalogueView, EventTypeView
from messages_app.api.messages import MessageViewSet
from messages_app.api.sources import SourceByKeyView, SourceViewSet

router = SimpleRouter(trailing_slash=False, use_regex_path=False)
router.register("messages", MessageViewSet, "api-message")
router.register("sources", SourceViewSet, "api-source")

urlpatterns = [
    path("sources/by-key/<path:key>", SourceByKeyView.as_view(), name="api-source-by-key"),
    *router.urls,
    path("event-types", CatalogueView.as_view(), name="api-event-types"),
    path("event-types/<path:name>", EventTypeView.as_view(), name="api-event-type"),
]
