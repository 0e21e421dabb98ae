"""The page behind an unsubscribe link. Its visitors are recipients, so it names nothing of the sender's setup."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from deliveries.queue import opt_outs

TEMPLATE = "deliveries/unsubscribe.html"


@csrf_exempt  # The link is the proof, and a mail provider posts to it with no cookie.
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def unsubscribe(request: HttpRequest, token: str) -> HttpResponse:
    """Only a POST acts, since scanners follow links. RFC 8058 forbids redirecting a mail program's POST."""
    if not (found := opt_outs.read_token(token)):
        return render(request, TEMPLATE, {"is_invalid": True}, status=404)
    channel, digest = found
    if request.method == "POST":
        opt_outs.opt_out(channel, digest)
        if "from_page" in request.POST:  # Or else reloading the tab would unsubscribe again, after it was undone.
            return redirect("unsubscribe", token)
    return render(request, TEMPLATE, {"is_done": opt_outs.has_opted_out(channel, digest)})
