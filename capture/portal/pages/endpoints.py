from copy import copy

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import OuterRef
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from capture.core.actors import Role
from capture.core.exceptions import Conflict, LimitReached
from capture.core.pages.counts import Count, CountOf
from capture.core.paging import page_of
from capture.portal.forms import ChannelForm, EndpointForm
from capture.portal.pages.base import PortalView
from deliveries.endpoints import actions, configuration
from deliveries.endpoints.channels import save_channel
from deliveries.models import Delivery, Endpoint, Status, with_status
from deliveries.queue.waits import attach_waits
from messages_app.actions import send_test

FAILURES_COUNTED = 999
RECENT = 10


class EndpointsPage(PortalView):
    is_live = True

    def get(self, request: HttpRequest) -> HttpResponse:
        failed = self.deliveries.filter(with_status(Status.FAILED), endpoint=OuterRef("pk"))
        endpoints = self.endpoints.annotate(failures=CountOf(failed, FAILURES_COUNTED))
        counted = [(each, Count(each.failures, FAILURES_COUNTED)) for each in endpoints]
        return self.show("endpoints", endpoints=counted)


class EndpointPage(PortalView):
    is_live = True

    def get(self, request: HttpRequest) -> HttpResponse:
        deliveries = self.deliveries.filter(endpoint=self.endpoint)
        retries = Delivery.objects.visible_to(self.actor).awaiting_retry(self.endpoint.channels.all(), timezone.now())
        page = page_of(deliveries, limit=RECENT)
        attach_waits(page.rows)
        return self.show(
            "endpoint",
            endpoint=self.endpoint,
            page=page,
            retrying=Count.of(retries, FAILURES_COUNTED),
            failed=Count.of(deliveries.filter(with_status(Status.FAILED)), FAILURES_COUNTED),
            examples=self.catalogue.values_list("name", flat=True),
        )


class EditPage(PortalView):
    """Adds or changes an endpoint."""

    def get(self, request: HttpRequest) -> HttpResponse:
        is_new, data = "pk" not in self.kwargs, request.POST if request.method == "POST" else None
        endpoint = Endpoint(environment_id=self.customer.environment_id) if is_new else self.endpoint
        self.actor.require(Role.DEVELOPER, [] if is_new else endpoint, f"{'create' if is_new else 'change'}_endpoint")
        form = EndpointForm(data, endpoint, self.catalogue)
        channels = [ChannelForm(data)] if is_new else [ChannelForm(data, each) for each in endpoint.active_channels]
        if data is not None and (saved := self._save_or_mark(endpoint, form, channels)):
            added = "The endpoint is added." + " Send an example to try it." * self.catalogue.exists()
            messages.success(request, added if is_new else "Saved.")
            return self.lead_to("endpoint", saved.pk)
        has_errors = any(each.errors for each in (form, *channels))
        return self.show("edit", endpoint=endpoint, form=form, channels=channels, has_errors=has_errors)

    post = get

    def _save_or_mark(self, endpoint: Endpoint, form: EndpointForm, channels: list[ChannelForm]) -> Endpoint | None:
        """Saves, or marks the mistakes. Even an invalid form is written and rolled back, to find them all at once."""
        with_errors, marked_before = [each for each in (form, *channels) if each.errors], {*form.errors}
        try:
            with transaction.atomic():
                saved = self._save(copy(endpoint), form, channels)
                transaction.set_rollback(bool(with_errors))
                return None if with_errors else saved
        except (Conflict, LimitReached) as refusal:
            form.add_error(None, str(refusal))
        except ValidationError as error:
            for path, errors in error.update_error_dict({}).items():
                number, _, name = path.removeprefix("channels.").partition(".")
                target, field = (channels[int(number)], name) if number.isdigit() else (form, path)
                target.refuse(field, errors)
        # A mistake in the endpoint's own fields ends the write before it comes to the channels.
        is_cut_short = (form.errors.keys() & form.fields.keys()) - marked_before
        return self._save_or_mark(endpoint, form, channels) if is_cut_short else None

    def _save(self, endpoint: Endpoint, form: EndpointForm, channels: list[ChannelForm]) -> Endpoint:
        new = {"channels": [each.changes for each in channels]} if form.is_new else {}
        saved = configuration.save_endpoint(self.actor, endpoint, form.changes | new)
        for number, each in enumerate(channels):
            try:
                if each.channel:
                    save_channel(self.actor, each.channel, each.changes)
            except ValidationError as error:
                raise ValidationError({f"{number}.{name}": found for name, found in error.error_dict.items()}) from None
        return saved


class DeletePage(PortalView):
    def get(self, request: HttpRequest) -> HttpResponse:
        self.actor.require(Role.DEVELOPER, self.endpoint, "delete_endpoint")
        return self.show("delete", endpoint=self.endpoint)

    def post(self, request: HttpRequest) -> HttpResponse:
        configuration.delete_endpoint(self.actor, self.endpoint)
        messages.success(request, f"{self.endpoint} is deleted.")
        return self.lead_to("endpoints")


class SecretPage(PortalView):
    def get(self, request: HttpRequest) -> HttpResponse:
        secret = configuration.reveal_secret(self.actor, self.endpoint)
        return self.show("secret", endpoint=self.endpoint, secret=secret, typed=request.POST.get("secret", ""))

    def post(self, request: HttpRequest) -> HttpResponse:
        with self.telling_refusals():
            if "end" in request.POST:
                configuration.end_old_secrets(self.actor, self.endpoint)
                messages.success(request, "Only this secret signs from now on.")
            else:
                configuration.rotate_secret(self.actor, self.endpoint, request.POST.get("secret", "").strip() or None)
                messages.success(request, "The secret is replaced. Give the new one to your receiver.")
            return self.lead_to("secret", self.endpoint.pk)
        return self.get(request)


class EndpointAction(PortalView):
    def get(self, request: HttpRequest) -> HttpResponse:
        return self.lead_to("endpoint", self.endpoint.pk)


class PauseAction(EndpointAction):
    paused = True

    def post(self, request: HttpRequest) -> HttpResponse:
        with self.telling_refusals():
            configuration.set_paused(self.actor, self.endpoint, paused=self.paused)
        return self.get(request)


class RetryWaitingAction(EndpointAction):
    def post(self, request: HttpRequest) -> HttpResponse:
        with self.telling_refusals():
            count = actions.send_waiting(self.actor, self.endpoint)
            messages.success(request, f"{count:,} queued." if count else "Nothing is waiting for a retry.")
        return self.get(request)


class EnableAction(EndpointAction):
    def post(self, request: HttpRequest) -> HttpResponse:
        disabled_at = self.endpoint.disabled_at
        configuration.enable(self.actor, self.endpoint)
        if not disabled_at:
            return self.get(request)
        messages.success(request, "The endpoint is enabled. You can now send what it missed.")
        return self.lead_to("backfill", self.endpoint.pk, since=disabled_at.replace(microsecond=0).isoformat())


class ExampleAction(EndpointAction):
    def post(self, request: HttpRequest) -> HttpResponse:
        with self.telling_refusals():
            send_test(self.actor, self.endpoint, request.POST.get("event_type", "").replace("\0", ""))
            messages.success(request, "The example is on its way. See the recent deliveries below.")
        return self.get(request)
