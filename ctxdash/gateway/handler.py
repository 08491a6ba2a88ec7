"""The gateway's own door into Django: no sessions, cookies or compression, and so no middleware."""

from django.core.handlers.asgi import ASGIHandler
from django.http import HttpRequest, HttpResponseBase

from ctxdash.gateway import views

ROUTES = {"/v1/chat/completions": views.chat_completions, "/v1/models": views.models}


class GatewayHandler(ASGIHandler):
    def load_middleware(self, is_async: bool = False) -> None:
        pass

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        return await views.guarded(ROUTES[request.path_info.rstrip("/")], request)
