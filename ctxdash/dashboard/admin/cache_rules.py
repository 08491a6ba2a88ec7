"""The admin's page for a model's cache rules."""

from django import forms
from django.contrib import admin
from django.utils.translation import gettext_lazy as _

from ctxdash.services.costs.cache_book import CacheBook
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.store.models import CacheRule


class CacheRuleForm(forms.ModelForm):
    def clean(self) -> None:
        super().clean()
        model = self.cleaned_data.get("model")
        if (
            model
            and not self.cleaned_data.get("kind")
            and not CacheBook(PriceBook()).ships_rules(model)
        ):
            self.add_error("kind", _("No rules are known for this model, so say how it caches."))


@admin.register(CacheRule)
class CacheRuleAdmin(admin.ModelAdmin):
    form = CacheRuleForm
    list_display = ["model", "kind", "minimum", "lifetime_minutes"]
    search_fields = ["model"]
    fieldsets = [
        (None, {"fields": ["model", "kind"]}),
        (
            _("Rules"),
            {
                "fields": [
                    "minimum",
                    "step",
                    "look_back",
                    "lifetime_minutes",
                    "long_lifetime_minutes",
                    "takes_key",
                ],
                "description": _(
                    "An empty field keeps what is known of the model, or else what is usual for its "
                    "kind. The prices of reads and writes are under Model prices."
                ),
            },
        ),
    ]
