"""Registers the store with Django."""

from django.apps import AppConfig


class StoreConfig(AppConfig):
    name = "ctxdash.store"
    verbose_name = "ctxdash"

    def ready(self) -> None:
        from ctxdash.store.config_version import bump_on_every_change

        bump_on_every_change()
