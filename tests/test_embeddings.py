import openai
import pytest

from ctxdash.embeddings import configured_embedder, embed_compactly
from tests.upstream import Raw, refusal

TEXTS = ["x" * length for length in range(1, 48)]


@pytest.fixture
def limited(provider, monkeypatch):
    """Sets up an endpoint that takes only so many texts in a call."""
    monkeypatch.setenv("CTXDASH_EMBEDDING_URL", provider.url)
    monkeypatch.setenv("CTXDASH_EMBEDDING_MODEL", "text-embedding-v4")

    def set_up(most, status):
        def answer(request):
            if len(request["input"]) > most:
                return refusal(status, "Too many inputs.")
            rows = [{"index": n, "embedding": [len(t)]} for n, t in enumerate(request["input"])]
            return Raw({"data": rows[::-1]})

        provider.answer = answer
        return configured_embedder()

    return set_up


def test_qwen_is_never_sent_more_than_ten_texts(limited, provider):
    assert limited(10, 400)(TEXTS) == [[len(text)] for text in TEXTS]
    assert len(provider.requests) == 5


@pytest.mark.parametrize(("most", "status"), [(8, 422), (4, 413), (1, 400)])
def test_a_lower_limit_is_found_and_remembered(limited, provider, most, status):
    embed = limited(most, status)
    assert embed(TEXTS) == [[len(text)] for text in TEXTS]
    provider.requests.clear()
    embed(TEXTS)
    assert max(len(request["input"]) for request in provider.requests) <= most


def test_a_refusal_of_any_size_is_raised_after_a_few_calls(limited, provider):
    with pytest.raises(openai.BadRequestError):
        limited(0, 400)(TEXTS[:10])
    assert [len(request["input"]) for request in provider.requests] == [10, 5, 3, 2, 1]


def test_an_apps_own_embedder_gets_ten_texts_at_most():
    sizes = []

    def embed(texts):
        sizes.append(len(texts))
        return [[1.0]] * len(texts)

    assert len(embed_compactly(embed, TEXTS)) == len(TEXTS)
    assert sizes == [10, 10, 10, 10, 7]
