"""The one view that is there for Stoker. Only a keyspace with writes = "stoker" needs such a view."""

import pickle

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseForbidden
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_safe

from shop.views import build_card


@require_safe
def pickled_card(request: HttpRequest, pk: int) -> HttpResponse:
    """Return the bytes that cache.set would store for a card, or 404 if there is no such shop.

    It must not read the cache, or a refresh would write the old value back.
    """
    token = settings.LOADER_TOKEN
    if not token or not constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {token}"):
        return HttpResponseForbidden()
    value = pickle.dumps(build_card(pk), pickle.HIGHEST_PROTOCOL)
    return HttpResponse(value, content_type="application/octet-stream")
