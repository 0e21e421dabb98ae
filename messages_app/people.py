"""Whom an erasure is for, and where they are found."""

from dataclasses import dataclass

from django.core.exceptions import ValidationError
from django.db.models import Exists, OuterRef, Q, QuerySet

from capture.core.db.indexes import one_of
from capture.core.models import PortalLink, keyed_digest
from deliveries.models import Addressee, Delivery, Member, Suppression, to_recipients
from deliveries.models.suppressions import SuppressionQuerySet
from deliveries.queue.searching import addresses_for, of_customer
from messages_app.models import Message

# No row has it, whereas every webhook's delivery has the empty one.
_NO_DIGEST = "none"


@dataclass(frozen=True)
class Person:
    """A recipient or a customer, within some environments."""

    environments: list[int]
    address: str = ""
    customer_id: str = ""

    @classmethod
    def named(cls, environments: list[int], recipient: str = "", customer_id: str = "") -> "Person":
        if bool(recipient) == bool(customer_id):
            raise ValidationError("Give either a recipient or a customer id.", "required")
        if customer_id:
            return cls(environments, customer_id=customer_id)
        if not (candidates := [cls(environments, address) for address in addresses_for(recipient)]):
            raise _refusal("Give one whole mail address or phone number.")
        known = [each for each in candidates if each.is_known()]
        if len(known) > 1:
            raise _refusal("This number is known in several countries. Give it with its country code.")
        return (known or candidates)[0]

    @property
    def digest(self) -> str:
        return keyed_digest(self.address) if self.address else _NO_DIGEST

    @property
    def is_customer(self) -> Q:
        """An application may use an address as its customer id."""
        name = self.customer_id or self.address
        return of_customer(name) if "@" in name else one_of("customer_id", [name])

    def is_known(self) -> bool:
        places = (self.members(), self.deliveries(), self.addressees(), self.suppressions(), self.messages())
        return any(rows.exists() for rows in places)

    def members(self) -> QuerySet[Member]:
        return Member.objects.filter(digest=self.digest, channel__endpoint__environment__in=self.environments)

    def suppressions(self) -> SuppressionQuerySet:
        return Suppression.objects.filter(recipient_digest=self.digest, environment__in=self.environments)

    def deliveries(self) -> QuerySet[Delivery]:
        return Delivery.objects.filter(to_recipients([self.digest]), environment__in=self.environments)

    def addressees(self) -> QuerySet[Addressee]:
        return Addressee.objects.filter(digest=self.digest, message__environment__in=self.environments)

    def messages(self) -> QuerySet[Message]:
        """Those that have the person as their customer, and still hold something to erase."""
        names_someone = Exists(Addressee.objects.filter(message=OuterRef("pk")))
        has_more = Q(person_erased=False) | Q(erased_at=None) | names_someone
        return Message.objects.filter(self.is_customer, has_more, environment__in=self.environments)

    def portal_links(self) -> QuerySet[PortalLink]:
        return PortalLink.objects.filter(self.is_customer, environment__in=self.environments)

    def count_messages(self) -> int:
        return self.messages().values("pk").union(self.addressees().order_by().values("message")).count()


def _refusal(text: str) -> ValidationError:
    return ValidationError({"recipient": ValidationError(text, "invalid")})
