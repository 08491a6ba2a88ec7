"""The clients on the Connect page, each with code that runs as it is copied."""

from typing import NamedTuple

from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from ctxdash.lib.i18n import gettext_noop
from ctxdash.providers.apis import Api
from ctxdash.services.example_models import USUAL_MODELS, example_model
from ctxdash.services.upstreams import Upstreams
from ctxdash.store.models.upstreams import API_NAMES

_GATEWAY = gettext_noop("Through the gateway")
_IN_THE_APP = gettext_noop("Inside your Python app")
_LOGGING_ONLY = gettext_noop("Logging only")
_ABOUT_THE_GATEWAY = gettext_noop(
    "The gateway logs every call, and applies your policy once you roll one out."
)
_ABOUT_THE_CLIENT = gettext_noop(
    "Your app calls its provider itself, here with OPENAI_API_KEY. The client applies your policy, "
    "and logs in the background."
)


class Client(NamedTuple):
    name: str  # In the URL, and of its template in connect/snippets/.
    title: str
    api: Api | None = None  # The one in which it calls the gateway.
    about: str = _ABOUT_THE_GATEWAY
    way: str = _GATEWAY  # Its heading in the chooser.


CLIENTS = (
    Client("openai_chat", "OpenAI SDK: Chat Completions", Api.CHAT),
    Client("openai_responses", "OpenAI SDK: Responses", Api.RESPONSES),
    Client("anthropic", "Anthropic SDK", Api.MESSAGES),
    Client("curl", "curl", Api.CHAT),
    Client("agents", "OpenAI Agents SDK", Api.RESPONSES),
    Client("langchain", "LangChain", Api.CHAT),
    Client("claude_code", "Claude Code", Api.MESSAGES),
    Client(
        "codex",
        "Codex",
        Api.RESPONSES,
        gettext_noop("To keep them, put the four -c settings at the top of ~/.codex/config.toml."),
    ),
    Client(
        "langchain_middleware",
        gettext_noop("LangChain or LangGraph middleware"),
        about=_ABOUT_THE_CLIENT,
        way=_IN_THE_APP,
    ),
    Client(
        "agents_hook",
        gettext_noop("OpenAI Agents SDK hook"),
        about=_ABOUT_THE_CLIENT,
        way=_IN_THE_APP,
    ),
    Client(
        "python_client",
        gettext_noop("Around an SDK's call"),
        about=_ABOUT_THE_CLIENT,
        way=_IN_THE_APP,
    ),
    Client(
        "opentelemetry",
        "OpenTelemetry",
        about=gettext_noop(
            "Set these, then start an app that emits GenAI or OpenInference spans. The last three "
            "lines have the messages sent, and kept whole."
        ),
        way=_LOGGING_ONLY,
    ),
    Client(
        "claude_code_telemetry",
        gettext_noop("Claude Code's telemetry"),
        about=gettext_noop(
            "Set these, then start Claude Code. It sends each call's tokens, and no messages. "
            "Import ~/.claude/projects too for those: each call counts once."
        ),
        way=_LOGGING_ONLY,
    ),
    Client(
        "codex_telemetry",
        gettext_noop("Codex's telemetry"),
        about=gettext_noop(
            "Add this to the end of ~/.codex/config.toml. Codex then sends each call's tokens, and "
            "no messages. Import ~/.codex/sessions too for those: each call counts once."
        ),
        way=_LOGGING_ONLY,
    ),
    Client(
        "post",
        gettext_noop("Post each call"),
        about=gettext_noop(
            "The provider's own request and response: OpenAI, Anthropic, Gemini, Bedrock and their "
            "look-alikes."
        ),
        way=_LOGGING_ONLY,
    ),
)


class Snippet(NamedTuple):
    client: Client
    code: SafeString
    is_chosen: bool
    missing_api: str  # The name of the client's API, if no upstream speaks it.
    guessed_model: str


def snippets_for(upstreams: Upstreams, address: str, key: str, chosen: str) -> list[Snippet]:
    """Writes each client's snippet. Unless one is `chosen`, the first that would work is."""
    models = {api: example_model(upstreams, api) for api in USUAL_MODELS}
    if chosen not in {client.name for client in CLIENTS}:
        working = (client for client in CLIENTS if client.api and models[client.api])
        chosen = next(working, CLIENTS[0]).name
    snippets = []
    for client in CLIENTS:
        context = {"address": address, "shown_key": key or "YOUR_CTXDASH_KEY"}
        missing_api = ""
        guessed_model = ""
        if client.api and (model := models[client.api]):
            context["model"] = model.name
            guessed_model = model.name if model.is_guess else ""
        elif client.api:
            context["model"] = USUAL_MODELS[client.api][0]
            missing_api = API_NAMES[client.api]
        else:
            context["model"] = USUAL_MODELS[Api.CHAT][0]  # The call goes straight to OpenAI.
        code = render_to_string(f"connect/snippets/{client.name}.html", context).rstrip()
        is_chosen = client.name == chosen
        snippets.append(Snippet(client, SafeString(code), is_chosen, missing_api, guessed_model))
    return snippets
