"""ctxdash's own HTTP headers: those that an app sends, and those that tell it what was done."""

import re
from urllib.parse import quote

from django.http import HttpRequest

from ctxdash.gateway.refusal import Refusal
from ctxdash.lib.db_text import label
from ctxdash.services.live.calls import LiveCall

_MAX_NOTICE_CHARACTERS = 1000
_NOT_PRINTABLE_ASCII = re.compile("[^ -~]")


def read_header(request: HttpRequest, name: str) -> str:
    """Gives a header as text that can be stored, or "" if it is missing. Raises a Refusal."""
    value = request.META.get(f"HTTP_{name.upper().replace('-', '_')}", "")
    try:
        # Django decodes headers as Latin-1, but apps send UTF-8.
        return label(value.encode("latin-1").decode(errors="replace"))
    except ValueError as error:
        raise Refusal(400, "invalid_header", f"{name}: {error}.") from None


def read_flag(request: HttpRequest, name: str) -> bool:
    value = read_header(request, name).lower()
    if value in ("1", "true", "yes"):
        return True
    if value in ("", "0", "false", "no"):
        return False
    raise Refusal(400, "invalid_header", f"{name} must be true or false.")


def response_headers(call: LiveCall, advice: str | None = None) -> dict[str, str]:
    """Gives the headers that describe the call, leaving out empty ones."""
    notices = call.notices if advice is None else [advice, *call.notices]
    conversation_name = call.conversation.name if call.conversation else ""
    values = {
        "x-conversation-id": quote(conversation_name, safe=":/@ "),
        "x-ctxdash-tokens-before": call.tokens_before,
        "x-ctxdash-tokens-after": call.tokens_after,
        "x-ctxdash-side": call.side,
        "x-ctxdash-policy-version": call.project.active.version,
        "x-ctxdash-notice": " ".join(notices)[:_MAX_NOTICE_CHARACTERS],
    }
    return {
        name: _NOT_PRINTABLE_ASCII.sub("?", str(value)).strip()
        for name, value in values.items()
        if value
    }
