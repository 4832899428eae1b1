"""The shop's routes."""

from django.urls import path

from shop import internal, views

urlpatterns = [
    path("products/<int:pk>/", views.product),
    path("cards/<int:pk>/", views.card),
    path("internal/cache/cards/<int:pk>/", internal.pickled_card),
]
