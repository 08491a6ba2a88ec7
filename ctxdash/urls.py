from django.contrib import admin
from django.urls import include, path

from ctxdash.api.routes import api, healthz

urlpatterns = [
    path("", include("ctxdash.dashboard.urls")),
    path("admin/", admin.site.urls),
    path("api/v1/", api.urls),
    path("healthz", healthz),
]
