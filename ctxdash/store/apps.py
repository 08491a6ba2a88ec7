from django.apps import AppConfig


class StoreConfig(AppConfig):
    name = "ctxdash.store"
    verbose_name = "ctxdash"
