import pytest

from ctxdash.store.models import Call
from tests.builders import usage, user
from tests.formats.spans.builders import export, span

CALL = {"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 10}


def test_the_version_and_the_environment_are_tags(record):
    resource = {"service.version": "1.4", "deployment.environment.name": "prod", "host.name": "a"}
    record(export(span(1, CALL), resource=resource))
    assert Call.objects.get().tags == ["version:1.4", "environment:prod"]


@pytest.mark.parametrize(
    "attributes",
    [
        {"tag.tags": ("seq:step:2", "beta", "eu")},
        {"langsmith.span.tags": "seq:step:2, beta, eu"},
        {"metadata": {"tags": ["beta", "a@example.com", "eu"]}},
    ],
)
def test_langchains_tags_are_kept_but_for_its_own(record, attributes):
    record(export(span(1, CALL | attributes)))
    assert Call.objects.get().tags == ["beta", "eu"]


@pytest.mark.parametrize(
    "attributes",
    [
        {"metadata": {"tenant": "acme", "secret": "s"}},
        {"ai.telemetry.metadata.tenant": "acme"},
        {"traceloop.association.properties.tenant": "acme"},
        {"tenant": "acme"},
    ],
)
def test_metadata_is_a_tag_once_an_admin_names_its_key(record, project, attributes):
    record(export(span(1, CALL | attributes)))
    project.tag_keys = "absent\r\n tenant \r\n"
    project.save()
    record(export(span(2, CALL | attributes), span(4, CALL, parent=3), span(3, attributes)))
    assert [call.tags for call in Call.objects.all()] == [[], ["tenant:acme"], ["tenant:acme"]]


def test_a_call_records_metadata_can_be_named_too(record, project):
    project.tag_keys = "plan.tier"
    project.save()
    request = {"messages": [user("Hi")], "metadata": {"plan": {"tier": 2}}}
    record({"request": request, "response": {"choices": [], "usage": usage(10)}})
    assert Call.objects.get().tags == ["plan.tier:2"]


def test_an_address_is_kept_only_when_an_admin_asks(record, project):
    addresses = {"user.email": "a@example.com", "ai.telemetry.metadata.userId": "a@example.com"}
    record(export(span(1, CALL | addresses)))
    project.tag_keys = "user.email"
    project.save()
    record(export(span(2, CALL | addresses)))
    stored = list(Call.objects.values_list("user", "tags"))
    assert stored == [("", []), ("", ["user.email:a@example.com"])]
