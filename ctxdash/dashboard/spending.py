"""What the pages that pay for calls to models share: the cap, and starting only as estimated."""

import hashlib
from decimal import Decimal

from django import forms
from django.contrib import messages
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from ctxdash.lib.finished_sentences import translate_finished
from ctxdash.services.spending import DEFAULT_CAP, PaidJob
from ctxdash.services.upstreams import NoUpstream, Upstreams
from ctxdash.store.models import Project


def cap_field() -> forms.DecimalField:
    return forms.DecimalField(
        label=_("Spending cap, $"),
        min_value=0,
        max_digits=12,
        decimal_places=6,
        initial=DEFAULT_CAP,
    )


def posted_cap(request: HttpRequest, job: PaidJob) -> Decimal | None:
    """Reads the cap that a job is to resume under. If it is no amount, says so and gives None."""
    try:
        return cap_field().clean(request.POST.get("cap", job.cap_usd or 0))
    except forms.ValidationError as error:
        messages.error(request, _("The spending cap: {0}").format(error.messages[0]))
        return None


class PaidJobForm(forms.Form):
    project: Project
    model_fields: tuple[str, ...]  # Those that name a model.

    cap = cap_field()

    def clean(self) -> None:
        for name in self.model_fields:
            try:
                if model := self.cleaned_data.get(name):
                    Upstreams(self.project).route(model)
            except NoUpstream as error:
                self.add_error(name, translate_finished(str(error)))

    @property
    def signature(self) -> str:
        """Hashes all that the estimate depends on, so that a job starts only as estimated."""
        priced = {name: value for name, value in self.cleaned_data.items() if name != "cap"}
        return hashlib.blake2b(repr(priced).encode(), digest_size=8).hexdigest()
