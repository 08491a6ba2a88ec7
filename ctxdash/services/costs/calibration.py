"""Keeps each model's correction up to date as calls arrive."""

from collections import defaultdict

from ctxdash.formats import Entry
from ctxdash.formats.entry import LoggedCall
from ctxdash.prompts import calibration
from ctxdash.store.config_version import bump_config_version
from ctxdash.store.models import Calibration, Call, Project


class Calibrator:
    """Collects pairs of estimated and reported input, and saves them together."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._samples: defaultdict[str, list[list[int]]] = defaultdict(list)

    def note(self, entry: Entry, pairs: list[tuple[Call, LoggedCall]]) -> None:
        """Takes a sample from each call that has both its messages and reported usage."""
        if any(message.attachments for message in entry.messages):
            return  # Their sizes are rough guesses.
        for call, logged in pairs:
            if logged.reply and logged.reply.is_compaction:
                continue  # Its reported input is what was left afterwards.
            if call.has_unlogged_prompt:
                continue  # What is missing would pass for an error in our count.
            if call.ranges and call.usage_source == Call.UsageSource.REPORTED:
                for model in {call.model, logged.requested_model} - {""}:
                    self._samples[model].append([call.breakdown.total, call.input_tokens])

    def save(self) -> None:
        for model, samples in self._samples.items():
            row, _ = self._project.calibrations.get_or_create(model=model)
            row.samples = [*row.samples, *samples][-calibration.SAMPLES :]
            old_factor = row.factor
            row.factor = calibration.correction(row.samples)
            row.save()
            if old_factor != row.factor:
                bump_config_version(self._project)
        self._samples.clear()


def corrections_of(project: int) -> dict[str, float]:
    """Reads the factor that corrects our estimates, for each model."""
    return dict(Calibration.objects.filter(project=project).values_list("model", "factor"))
