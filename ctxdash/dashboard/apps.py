from django.apps import AppConfig
from django.utils.translation import gettext

from ctxdash import wording


class DashboardConfig(AppConfig):
    name = "ctxdash.dashboard"

    def ready(self) -> None:
        wording.translate = gettext
