"""Loads generated traffic into a project of its own."""

from itertools import count

from django.db import transaction
from django.utils import timezone

from ctxdash.demo import generate_transcripts
from ctxdash.formats import Identities, Problem, read_entry
from ctxdash.services.ingest import ingest
from ctxdash.services.projects import ensure_project
from ctxdash.services.recall.runs import new_run, start_run
from ctxdash.services.recall.scenarios import suite_of
from ctxdash.services.sweeps import start_sweep
from ctxdash.services.traffic import Selection
from ctxdash.store.models import Project
from ctxdash.trim import Policy


def demo_project() -> Project | None:
    return Project.objects.filter(synthetic=True).first()


@transaction.atomic  # An interrupted load leaves nothing, so the next start loads it whole.
def load_demo(conversations: int = 300) -> Project:
    taken = set(Project.objects.values_list("name", flat=True))
    name = next(name for n in count(1) if (name := f"demo-{n}" if n > 1 else "demo") not in taken)
    project = ensure_project(name, keep_text=True, synthetic=True)
    transcripts = generate_transcripts(timezone.now(), conversations)
    ingest(project, enumerate(read_entry(t, Identities()) for t in transcripts), _fail)
    return project


def start_demo_jobs(project: Project) -> None:
    """Both are real, and need no model."""
    start_sweep(Selection(project), scope="")
    policies = [Policy(strategy) for strategy in ("window", "summary", "selective", "layered")]
    start_run(new_run(project, suite_of(project), policies, author="ctxdash"))


def _fail(problem: Problem) -> None:
    raise RuntimeError(f"Demo conversation {problem.line}: {problem.cause}")
