from django.http import HttpRequest
from ninja.security import HttpBearer

from ctxdash.services.projects import project_of_key
from ctxdash.store.models import Project


class ProjectKey(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Project | None:
        return project_of_key(token.strip())
