from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC
from typing import Any

from django.utils import timezone

from deliveries.pages.views import MAX_CHOICES, SelectionPage
from deliveries.transports.kinds import KINDS
from failures import groups, tallies, tally_sources
from failures.models import Tally
from failures.pages import charts
from failures.tally_ranges import CHARTED, Range

RANGES = {"24h": "24 hours", "7d": "7 days", "30d": "30 days"}
SERIES = [charts.Series(name, name.capitalize(), name) for name in CHARTED]


@dataclass(frozen=True)
class Figures:
    counts: Counter[str]

    @property
    def success_rate(self) -> float | None:
        decided = self.counts["delivered"] + self.counts["failed"]
        return self.counts["delivered"] / decided if decided else None

    @property
    def undecided(self) -> int:
        """A lower bound, since some that were delivered or failed in this time were accepted before it."""
        return max(self.counts["accepted"] - self.counts["delivered"] - self.counts["failed"], 0)

    @property
    def durations(self) -> list[float | None]:
        """The median and the 95th percentile of an attempt's duration, then of the time to delivery."""
        both = (tally_sources.ATTEMPT, tally_sources.DELIVERY)
        return [each for series in both for each in tally_sources.percentiles(self.counts, series, 0.5, 0.95)]


class MetricsPage(SelectionPage):
    template_name = "failures/metrics.html"
    refresh_seconds = 15
    label = "Metrics"
    is_list = True

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        chosen = self.request.GET["range"] if self.request.GET.get("range") in RANGES else "24h"
        shown = Range.at(Tally.Grain(chosen), timezone.now())
        found, is_complete = tallies.read(shown, self.endpoints())

        by_channel = {(endpoint_id, kind): counts for (_, endpoint_id, kind), counts in found.items()}
        by_kind: dict[str, Counter[str]] = defaultdict(Counter)
        for (_, kind), counts in by_channel.items():
            by_kind[kind].update(counts)

        busiest = sorted(by_channel, key=lambda key: -by_channel[key]["accepted"])[:MAX_CHOICES]
        named = groups.endpoints_by_id(endpoint_id for endpoint_id, _ in busiest)
        overall = sum(by_kind.values(), Counter[str]())
        columns = [charts.Column(*column) for column in shown.over_time(overall)]
        # West of Greenwich, a UTC day would otherwise be labelled with the date before.
        with timezone.override(UTC if shown.grain == Tally.Grain.DAY else timezone.get_current_timezone()):
            chart = charts.draw(columns, SERIES, stacked=False)
        return super().get_context_data(
            section="metrics",
            ranges=RANGES,
            chosen=chosen,
            is_complete=is_complete,
            overall=Figures(overall),
            chart=chart,
            by_kind=[(kind.label, Figures(by_kind[name])) for name, kind in KINDS.items() if name in by_kind],
            by_endpoint=[(named[pk], KINDS[kind].label, Figures(by_channel[pk, kind])) for pk, kind in busiest],
            left_out=len(by_channel) - len(busiest),
        )
