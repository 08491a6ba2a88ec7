"""The admin's page for the providers that the gateway forwards to."""

from django import forms
from django.contrib import admin
from django.db import models
from django.utils.translation import gettext_lazy as _

from ctxdash.services.upstreams import NoUpstream, endpoint_of
from ctxdash.store.models import Upstream


@admin.register(Upstream)
class UpstreamAdmin(admin.ModelAdmin):
    list_display = ["name", "base_url", "model_patterns", "project", "key_variable", "key_is_set"]
    formfield_overrides = {models.TextField: {"widget": forms.Textarea({"rows": 3, "cols": 50})}}

    @admin.display(boolean=True, description=_("key is set"))
    def key_is_set(self, upstream: Upstream) -> bool | None:
        """Returns False if the key is missing, and None if the upstream has no use for one."""
        try:
            return bool(endpoint_of(upstream).key) or None
        except NoUpstream:
            return False
