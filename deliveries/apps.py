from django.apps import AppConfig


class DeliveriesConfig(AppConfig):
    name = "deliveries"

    def ready(self) -> None:
        from capture.core.actors import ENDPOINT_ROLES, Actor, highest_granted
        from deliveries.models import Endpoint
        from deliveries.transports.outbound import oauth
        from deliveries.worker import tokens

        oauth.Shared.token_for = tokens.shared_token
        tables = self.get_model("EndpointUserRole"), self.get_model("EndpointGroupRole")
        Actor.endpoint_grants = lambda user: highest_granted(user, "content_object", ENDPOINT_ROLES, *tables)
        Actor.customer_endpoints = lambda customer: Endpoint.objects.open_to(customer).values_list("pk", flat=True)
