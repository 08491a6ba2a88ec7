"""The admin's page for the providers that the gateway forwards to."""

from django import forms
from django.contrib import admin
from django.db import models
from django.utils.translation import gettext_lazy as _

from ctxdash.services.upstreams import NoUpstream, endpoint_of
from ctxdash.store.models import Upstream
from ctxdash.store.models.upstreams import API_NAMES


@admin.register(Upstream)
class UpstreamAdmin(admin.ModelAdmin):
    list_display = [
        "name",
        "base_url",
        "api_names",
        "model_patterns",
        "project",
        "key_variable",
        "key_is_set",
    ]
    fieldsets = [
        (None, {"fields": ["name", "base_url", "key_variable", "model_patterns", "project"]}),
        (
            _("APIs that it speaks"),
            {
                "description": _(
                    "A call goes on in the API that it came in; nothing is translated. Tick none "
                    "to get the usual ones for this address."
                ),
                "fields": [f"speaks_{api}" for api in API_NAMES],
            },
        ),
        (_("What the gateway may add"), {"fields": ["asks_for_usage", "takes_cache_fields"]}),
    ]
    formfield_overrides = {models.TextField: {"widget": forms.Textarea({"rows": 3, "cols": 50})}}

    @admin.display(description=_("APIs"))
    def api_names(self, upstream: Upstream) -> str:
        return ", ".join(name for api, name in API_NAMES.items() if upstream.speaks(api))

    @admin.display(boolean=True, description=_("key is set"))
    def key_is_set(self, upstream: Upstream) -> bool | None:
        """Returns False if the key is missing, and None if the upstream has no use for one."""
        try:
            return bool(endpoint_of(upstream).key) or None
        except NoUpstream:
            return False
