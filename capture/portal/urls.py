from django.urls import include, path
from django.views.generic import RedirectView

from capture.portal.pages import deliveries, endpoints, entrance, jobs, reference

app_name = "portal"

_of_a_visit = [
    path("", RedirectView.as_view(pattern_name="portal:endpoints")),
    path("colours.css", entrance.colours, name="colours"),
    path("logo", entrance.logo, name="logo"),
    path("endpoints", endpoints.EndpointsPage.as_view(), name="endpoints"),
    path("endpoints/new", endpoints.EditPage.as_view(), name="new"),
    path("endpoints/<pk>", endpoints.EndpointPage.as_view(), name="endpoint"),
    path("endpoints/<pk>/edit", endpoints.EditPage.as_view(), name="edit"),
    path("endpoints/<pk>/delete", endpoints.DeletePage.as_view(), name="delete"),
    path("endpoints/<pk>/secret", endpoints.SecretPage.as_view(), name="secret"),
    path("endpoints/<pk>/pause", endpoints.PauseAction.as_view(), name="pause"),
    path("endpoints/<pk>/resume", endpoints.PauseAction.as_view(paused=False), name="resume"),
    path("endpoints/<pk>/enable", endpoints.EnableAction.as_view(), name="enable"),
    path("endpoints/<pk>/retry", endpoints.RetryWaitingAction.as_view(), name="retry_waiting"),
    path("endpoints/<pk>/example", endpoints.ExampleAction.as_view(), name="example"),
    path("endpoints/<pk>/backfill", jobs.BackfillPage.as_view(), name="backfill"),
    path("endpoints/<pk>/resubmit", jobs.ResubmitPage.as_view(), name="resubmit"),
    path("resubmit", jobs.ResubmitPage.as_view(), name="resubmit"),
    path("jobs/<job>", jobs.JobPage.as_view(), name="job"),
    path("deliveries", deliveries.DeliveriesPage.as_view(), name="deliveries"),
    path("deliveries/<pk>", deliveries.DeliveryPage.as_view(), name="delivery"),
    path("deliveries/<pk>/payload", deliveries.PayloadDownload.as_view(), name="payload"),
    path("deliveries/<pk>/retry", deliveries.RetryAction.as_view(), name="retry"),
    path("deliveries/<pk>/replay", deliveries.RetryAction.as_view(replays=True), name="replay"),
    path("event-types", reference.CataloguePage.as_view(), name="catalogue"),
    path("signatures", reference.SignaturesPage.as_view(), name="signatures"),
]
urlpatterns = [
    path("enter/<secret>", entrance.enter, name="enter"),
    path("<visit>/", include(_of_a_visit)),
]
