from django.http import HttpRequest, HttpResponse

from capture.portal.pages.base import PortalView
from messages_app.payloads import PAYLOAD_PREVIEW, laid_out


class CataloguePage(PortalView):
    section = "catalogue"

    def get(self, request: HttpRequest) -> HttpResponse:
        examples = [(each, laid_out(each.example_payload)[:PAYLOAD_PREVIEW]) for each in self.catalogue]
        return self.show("catalogue", examples=examples)


class SignaturesPage(PortalView):
    section = "signatures"

    def get(self, request: HttpRequest) -> HttpResponse:
        return self.show("signatures")
