"""The settings that are edited in Django's admin. Importing a module registers its pages."""

from django.contrib import admin
from django.utils.translation import gettext_lazy as _

from ctxdash.dashboard.admin import cache_rules, policies, prices, projects, scenarios, upstreams

__all__ = ["cache_rules", "policies", "prices", "projects", "scenarios", "upstreams"]

admin.site.site_header = _("ctxdash admin")
admin.site.site_title = _("ctxdash admin")
admin.site.site_url = None  # Our own link to the dashboard keeps the project.
admin.site.index_title = _("Settings")
