from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from ctxdash.dashboard.access import action
from ctxdash.lib.i18n import _, ngettext
from ctxdash.services import erasure
from ctxdash.store.models import Conversation


@action("store.delete_conversation")
def erase(request: HttpRequest, pk: int) -> HttpResponse:
    """Asks first."""
    conversation = get_object_or_404(Conversation, pk=pk)
    project, user, which = conversation.project, conversation.user, request.POST.get("which")
    if which == "user" and user:
        erased = erasure.erase_user(project, user)
    elif which == "one":
        erased = erasure.erase(project, project.conversations.filter(pk=pk))
    else:
        theirs = erasure.conversations_of_user(project, user).count() if user else 0
        context = {"project": project, "conversation": conversation, "theirs": theirs}
        return render(request, "conversation/erase.html", context)
    messages.success(
        request, _("Erased {0}.", ngettext("{0} conversation", "{0} conversations", erased))
    )
    return redirect(f"{reverse('conversations')}?{urlencode({'project': project.name})}")
