from django import forms
from django.contrib import admin
from django.db import models

from ctxdash.services.upstreams import NoUpstream, endpoint_of
from ctxdash.store.models import Upstream


@admin.register(Upstream)
class UpstreamAdmin(admin.ModelAdmin):
    list_display = ["name", "base_url", "model_patterns", "project", "key_variable", "key_is_set"]
    formfield_overrides = {models.TextField: {"widget": forms.Textarea({"rows": 3, "cols": 50})}}

    @admin.display(boolean=True)
    def key_is_set(self, upstream: Upstream) -> bool | None:
        try:
            return bool(endpoint_of(upstream).key) or None
        except NoUpstream:
            return False
