"""Registers the dashboard with Django."""

from django.apps import AppConfig


class DashboardConfig(AppConfig):
    name = "ctxdash.dashboard"
