from django.urls import include, path
from django.views.generic import RedirectView
from rest_framework.routers import SimpleRouter

from failures.api import views as api
from failures.api.backfills import BackfillCountView, BackfillView
from failures.pages.backfill import BackfillPage
from failures.pages.bulk import ResubmitPage, SkipPage
from failures.pages.failed import ColumnsAction, FailedPage
from failures.pages.jobs import CancelAction, JobPage
from failures.pages.metrics import MetricsPage

router = SimpleRouter(trailing_slash=False, use_regex_path=False)
router.register("jobs", api.JobViewSet, "api-job")

urlpatterns = [
    path("api/", include(router.urls)),
    path("api/endpoints/<str:pk>/backfill", BackfillView.as_view(), name="api-backfill"),
    path("api/endpoints/<str:pk>/backfill/count", BackfillCountView.as_view(), name="api-backfill-count"),
    path("api/erasures", api.ErasuresView.as_view(), name="api-erasures"),
    path("api/failed/search", api.SearchView.as_view(), name="api-failed-search"),
    path("api/failed/histogram", api.HistogramView.as_view(), name="api-failed-histogram"),
    path("api/failed/error-groups", api.ErrorGroupsView.as_view(), name="api-failed-error-groups"),
    path("api/failed/resubmit", api.ResubmitView.as_view(), name="api-failed-resubmit"),
    path("api/failed/skip", api.SkipView.as_view(), name="api-failed-skip"),
    path("endpoints/<pk>/backfill", BackfillPage.as_view(), name="backfill"),
    path("Failed", RedirectView.as_view(pattern_name="failed", query_string=True), name="failed-capitalised"),
    path("failed", FailedPage.as_view(), name="failed"),
    path("failed.csv", FailedPage.as_view(export=True), name="failed-csv"),
    path("failed/columns", ColumnsAction.as_view(), name="failed-columns"),
    path("failed/resubmit", ResubmitPage.as_view(), name="failed-resubmit"),
    path("failed/skip", SkipPage.as_view(), name="failed-skip"),
    path("jobs/<pk>", JobPage.as_view(), name="job"),
    path("jobs/<pk>/cancel", CancelAction.as_view(), name="cancel-job"),
    path("metrics", MetricsPage.as_view(), name="metrics"),
]
