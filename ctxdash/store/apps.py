from django.apps import AppConfig


class StoreConfig(AppConfig):
    name = "ctxdash.store"
    verbose_name = "ctxdash"

    def ready(self) -> None:
        from ctxdash.store.stamps import stamp_on_every_change

        stamp_on_every_change()
