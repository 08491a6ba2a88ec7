"""The admin's page for a project's own recall scenarios."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from ctxdash.formats.fields import cause_of
from ctxdash.recall import Scenario
from ctxdash.services.recall.scenarios import warnings_about
from ctxdash.store.models import OwnScenario

# The fields that a scenario holds just as the form does.
_PLAIN_FIELDS = ("language", "plant", "plant_at", "turns", "ask")
_LABELS = {
    "language": _("Language"),
    "plant": _("Plant"),
    "plant_at": _("Plant at"),
    "turns": _("Turns"),
    "ask": _("Question"),
    "expect": _("Expected"),
    "forbid": _("Forbidden"),
    "more": _("More"),
}


def _textarea(help_text: Any, *, required: bool = True) -> forms.CharField:
    return forms.CharField(
        widget=forms.Textarea({"rows": 2, "cols": 70}), help_text=help_text, required=required
    )


class ScenarioForm(forms.ModelForm):
    language = forms.ChoiceField(
        choices=[("en", _("English")), ("zh", _("Chinese"))],
        help_text=_("Of the turns in between."),
    )
    plant = _textarea(_("What the user says. Empty for something never said."), required=False)
    plant_at = forms.IntegerField(initial=2, min_value=1, help_text=_("The turn, from 1."))
    turns = forms.IntegerField(
        initial=40, min_value=1, help_text=_("How many come before the question.")
    )
    ask = _textarea(_("The question."))
    expect = _textarea(
        _(
            "What a right answer holds, a value a line; | parts spellings of which any will do. "
            "Empty if the model should say that it was never told."
        ),
        required=False,
    )
    forbid = _textarea(_("What makes an answer wrong, a value a line."), required=False)
    more = forms.JSONField(
        required=False,
        widget=forms.Textarea({"rows": 3, "cols": 70}),
        help_text=_(
            "Optional JSON with kind, reply, tool, later or evidence, as in a scenario file."
        ),
    )

    class Meta:
        model = OwnScenario
        fields = ["project", "name"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, label in _LABELS.items():
            self.fields[name].label = label
        if self.instance.pk:
            saved = self.instance.scenario
            more = {
                name: value for name, value in saved.as_dict().items() if name not in self.fields
            }
            self.initial = {
                **self.initial,
                **{name: getattr(saved, name) for name in _PLAIN_FIELDS},
                "expect": "\n".join(" | ".join(spellings) for spellings in saved.expect),
                "forbid": "\n".join(saved.forbid),
                "more": more or None,
            }

    def clean(self) -> None:
        """Builds the scenario's definition from the fields, and checks it as a file's would be."""
        given = self.cleaned_data
        super().clean()
        more = given.get("more") or {}
        if not isinstance(more, dict):
            self.add_error("more", _("Give a JSON object."))
        if self.errors:
            return
        typed = {name: given[name] for name in ("name", *_PLAIN_FIELDS)}
        typed["expect"] = [line.split("|") for line in _lines(given["expect"])]
        typed["forbid"] = _lines(given["forbid"])
        try:
            self.instance.definition = Scenario.model_validate(more | typed).as_dict()
        except ValueError as error:
            raise forms.ValidationError(cause_of(error)) from None


def _lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip()]


@admin.register(OwnScenario)
class ScenarioAdmin(admin.ModelAdmin):
    form = ScenarioForm
    list_display = ["name", "project", "question", "warning"]
    list_filter = ["project"]
    search_fields = ["name"]

    @admin.display(description=_("Question"))
    def question(self, row: OwnScenario) -> str:
        return row.scenario.ask[:120]

    @admin.display(description=_("Warning"))
    def warning(self, row: OwnScenario) -> str:
        return " ".join(row.scenario.doubts())

    def save_model(self, request: HttpRequest, obj: OwnScenario, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        for warning in warnings_about([obj.scenario]):
            messages.warning(request, warning)

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"project": request.GET.get("project")}
