"""The shop's public views. They use the cache as any Django app does."""

from django.core.cache import cache
from django.http import HttpRequest, JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_safe

from shop.models import Product, Shop


@require_safe
def product(request: HttpRequest, pk: int) -> JsonResponse:
    key = f"product:{pk}"
    found: Product | None = cache.get(key)
    if found is None:
        found = get_object_or_404(Product, pk=pk)
        cache.set(key, found)
    return JsonResponse({"id": found.pk, "name": found.name, "price": found.price})


@require_safe
def card(request: HttpRequest, pk: int) -> JsonResponse:
    return JsonResponse(cache.get_or_set(f"card:{pk}", lambda: build_card(pk)))


def build_card(pk: int) -> dict[str, str]:
    """Return what a list of shops shows of one, or raise Http404."""
    shop = get_object_or_404(Shop, pk=pk)
    return {"name": shop.name, "stars": "★" * round(shop.score / 10)}
