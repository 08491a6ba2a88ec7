"""What a page takes from its viewer and from the admin's settings."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from ctxdash import wording
from ctxdash.store.models import Currency, MoneySettings

Handler = Callable[[HttpRequest], HttpResponse]


def in_chosen_currency(get_response: Handler) -> Handler:
    def handle(request: HttpRequest) -> HttpResponse:
        is_page = request.user.is_authenticated
        chosen = MoneySettings.objects.filter(currency=Currency.CNY).first() if is_page else None
        if not chosen or not chosen.yuan_per_dollar:
            return get_response(request)
        token = wording.currency.set(("¥", chosen.yuan_per_dollar))
        try:
            return get_response(request)
        finally:
            wording.currency.reset(token)

    return handle
