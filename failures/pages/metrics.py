from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from django.utils import timezone

from deliveries.pages.views import MAX_CHOICES, SelectionPage
from deliveries.transports.kinds import KINDS
from failures import groups, tallies, tally_sources
from failures.models import Tally
from failures.pages import charts

# Each range's label, the grain of its tallies, how long one of those is, and how many it has.
RANGES = {
    "24h": ("24 hours", Tally.Grain.HOUR, timedelta(hours=1), 24),
    "7d": ("7 days", Tally.Grain.DAY, timedelta(days=1), 7),
    "30d": ("30 days", Tally.Grain.DAY, timedelta(days=1), 30),
}
SERIES = [charts.Series(name, name.capitalize(), name) for name in ("accepted", "delivered", "failed", "repaired")]


@dataclass(frozen=True)
class Figures:
    counts: Counter[str]

    @property
    def success_rate(self) -> float | None:
        decided = self.counts["delivered"] + self.counts["failed"]
        return self.counts["delivered"] / decided if decided else None

    @property
    def durations(self) -> list[float | None]:
        """The median and the 95th percentile of an attempt's duration, then of the time to delivery."""
        both = (tally_sources.ATTEMPT, tally_sources.DELIVERY)
        return [tally_sources.percentile(self.counts, series, share) for series in both for share in (0.5, 0.95)]


class MetricsPage(SelectionPage):
    template_name = "failures/metrics.html"
    refresh_seconds = 15
    label = "Metrics"
    is_list = True

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        chosen = self.request.GET["range"] if self.request.GET.get("range") in RANGES else "24h"
        _, grain, width, count = RANGES[chosen]
        starts = [tallies.floor(timezone.now(), grain) - n * width for n in reversed(range(count))]
        found, is_complete = tallies.read(grain, starts[0], self.endpoints())

        over_time: dict[datetime, Counter[str]] = defaultdict(Counter)
        by_channel: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for (start, endpoint_id, kind), counts in found:
            for each in SERIES:
                over_time[start][each.key] += counts.get(each.key, 0)
            by_channel[endpoint_id, kind].update(counts)
        by_kind: dict[str, Counter[str]] = defaultdict(Counter)
        for (_, kind), counts in by_channel.items():
            by_kind[kind].update(counts)

        busiest = sorted(by_channel, key=lambda key: -by_channel[key]["accepted"])[:MAX_CHOICES]
        named = groups.endpoints_by_id([endpoint_id for endpoint_id, _ in busiest])
        columns = [charts.Column(start, start + width, over_time[start]) for start in starts]
        # West of Greenwich, a UTC day would otherwise be labelled with the date before.
        with timezone.override(UTC if grain == Tally.Grain.DAY else timezone.get_current_timezone()):
            chart = charts.draw(columns, SERIES, stacked=False)
        return super().get_context_data(
            section="metrics",
            ranges={name: details[0] for name, details in RANGES.items()},
            chosen=chosen,
            is_complete=is_complete,
            overall=Figures(sum(by_kind.values(), Counter())),
            chart=chart,
            by_kind=[(kind.label, Figures(by_kind[name])) for name, kind in KINDS.items() if name in by_kind],
            by_endpoint=[(named[pk], KINDS[kind].label, Figures(by_channel[pk, kind])) for pk, kind in busiest],
            left_out=len(by_channel) - len(busiest),
        )
