"""The gateway's routes. They are part of the site's URL table, but middleware.py answers them."""

from django.urls import Resolver404, ResolverMatch, path, resolve

from ctxdash.gateway import views
from ctxdash.gateway.protocols.chat_completions import CHAT_COMPLETIONS

urlpatterns = [
    path("v1/chat/completions", views.forward_call, {"protocol": CHAT_COMPLETIONS}),
    path("v1/models", views.list_models, {"protocol": CHAT_COMPLETIONS}),
]


def gateway_route(url_path: str) -> ResolverMatch | None:
    """Finds the gateway's route for a path, with or without trailing slashes."""
    try:
        return resolve(url_path.rstrip("/"), urlconf=__name__)
    except Resolver404:
        return None
