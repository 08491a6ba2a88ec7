"""Who may see a page, and who may change something."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_required, permission_required
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh


def private_page(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Makes a view read-only, and open only to people who are logged in."""

    @require_safe
    @never_cache
    @wraps(view)
    def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        if request.user.is_authenticated:
            return view(request, **kwargs)
        if is_fragment(request):  # Or else the login form would land inside the page.
            return HttpResponseClientRefresh()
        return redirect_to_login(request.get_full_path())

    return guarded


def action(permission: str) -> Callable[[Callable[..., HttpResponse]], Callable[..., HttpResponse]]:
    """Makes a view take only POST requests, from people who have that permission."""
    allowed = permission_required(permission, raise_exception=True)
    return lambda view: require_POST(login_required(allowed(view)))


def redirect_back(request: HttpRequest) -> HttpResponse:
    """Redirects to the page that the form names as `next`, if it is one of ours."""
    page = request.POST.get("next", "")
    return HttpResponseRedirect(page if is_our_page(page) else "/")


def is_our_page(url: str) -> bool:
    """Tells whether a URL is a path on this server, and so safe to redirect to."""
    return url.startswith("/") and url_has_allowed_host_and_scheme(url, allowed_hosts=None)


def is_fragment(request: Any) -> bool:
    """Tells whether htmx is asking for a part of a page."""
    return bool(request.htmx)
