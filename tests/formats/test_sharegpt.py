from ctxdash.store.models import Call, Message


def test_sharegpt_tool_calls(record):
    said = [
        ("human", "Area?"),
        ("function_call", '{"name": "area", "arguments": {}}'),
        ("observation", "15"),
        ("gpt", "15."),
    ]
    record(
        {
            "conversations": [{"from": who, "value": text} for who, text in said],
            "tools": '[{"name": "area"}]',
        }
    )
    assert list(Message.objects.order_by("position").values_list("kind", flat=True)) == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    assert [call.toolset.sizes[0][0] for call in Call.objects.all()] == ["area", "area"]
