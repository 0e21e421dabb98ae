from functools import cached_property

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from capture.core.paging import PageForm, page_of
from capture.portal.pages.base import PortalView
from deliveries.endpoints import actions
from deliveries.models import Delivery, Endpoint, Status
from deliveries.models.event_types import ANY
from deliveries.pages.cards import cards_for
from deliveries.queue.filters import DeliveryFilter
from deliveries.queue.waits import attach_waits
from messages_app.models import Message
from messages_app.payloads import PAYLOAD_PREVIEW, laid_out


class DeliveriesPage(PortalView):
    section = "deliveries"
    is_live = True

    def get(self, request: HttpRequest) -> HttpResponse:
        matches, paging = DeliveryFilter(request.GET, self.deliveries, request=request), PageForm(request.GET)
        is_valid = matches.is_valid() and paging.is_valid()
        page = page_of(matches.qs, **paging.cleaned_data) if is_valid else None
        attach_waits(rows := page.rows if page else [])
        endpoints = list(
            Endpoint.objects.visible_to(self.actor)
            .active()
            .only("name", "deleted_at", "event_types")
            .order_by("name", "pk")
        )
        # An endpoint that staff made also receives types that are not offered.
        types = {name for each in endpoints for name in each.event_types if ANY not in name}
        types.update(self.catalogue.values_list("name", flat=True), (row.message.event_type for row in rows))
        return self.show(
            "deliveries",
            form=matches.form,
            page=page,
            is_filtered=bool(matches.terms()),
            statuses=(dict(Status.choices) | {Status.PENDING.value: "Pending or retrying"}).items(),
            endpoint_choices=[(each.pk, each) for each in endpoints],
            type_choices=[(name, name) for name in sorted(types)],
        )


class DeliveryView(PortalView):
    section = "deliveries"

    @cached_property
    def delivery(self) -> Delivery:
        return get_object_or_404(self.deliveries, pk=self.kwargs["pk"])

    @cached_property
    def message(self) -> Message | None:
        """None if the customer may not read its payload."""
        message = Message.objects.visible_to(self.actor).filter(pk=self.delivery.message_id).first()
        return message if message and not message.why_withheld else None


class DeliveryPage(DeliveryView):
    is_live = True

    def get(self, request: HttpRequest) -> HttpResponse:
        payload = self.message.payload if self.message else ""
        payload = laid_out(payload) if 0 < len(payload) <= PAYLOAD_PREVIEW else payload
        return self.show(
            "delivery",
            delivery=self.delivery,
            card=cards_for(self.actor, [self.delivery])[0],
            payload=payload[:PAYLOAD_PREVIEW],
            is_cut=len(payload) > PAYLOAD_PREVIEW,
        )


class PayloadDownload(DeliveryView):
    def get(self, request: HttpRequest) -> HttpResponse:
        if not self.message:
            return HttpResponse(status=404)
        headers = {"Content-Disposition": f'attachment; filename="{self.delivery.pk}.json"'}
        return HttpResponse(self.message.payload, content_type="application/json", headers=headers)


class RetryAction(DeliveryView):
    replays = False

    def get(self, request: HttpRequest) -> HttpResponse:
        return self.lead_to("delivery", self.delivery.pk)

    def post(self, request: HttpRequest) -> HttpResponse:
        with self.telling_refusals():
            pk = (actions.replay if self.replays else actions.retry)(self.actor, self.delivery)
            messages.success(request, "It was queued again. The attempt appears below.")
            return self.lead_to("delivery", pk)
        return self.get(request)
