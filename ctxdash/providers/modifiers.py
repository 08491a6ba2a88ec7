"""What changes a call's price, besides its model, its date and its main token counts."""

from typing import NamedTuple

BATCH = "batch"
EXPLICIT_CACHE = "explicit cache"  # In place of a service tier.
# The words for a tier, a speed or a region that cost what a call without them does.
PLAIN_TERMS = {"", "auto", "default", "standard", "on_demand", "global", "not_available"}


class Terms(NamedTuple):
    """How a call was served, which chooses among its model's rates."""

    service_tier: str = ""  # Such as flex, priority or batch.
    speed: str = ""  # Anthropic's: fast, or standard.
    region: str = ""  # Anthropic's `inference_geo`.


class Extras(NamedTuple):
    """The counts that a model may have a rate of its own for. The names are genai-prices'."""

    # Parts of the input. Those read from the cache are also parts of the first three.
    input_audio: int = 0
    input_image: int = 0
    input_video: int = 0
    cache_audio_read: int = 0
    cache_image_read: int = 0
    # Parts of the output.
    output_audio: int = 0
    output_image: int = 0
    output_video: int = 0
    # Perplexity bills these as output, and doesn't count them in it.
    output_citation: int = 0
    uncounted_reasoning: int = 0
    # Uses of the provider's own tools.
    web_searches: int = 0
    storage_searches: int = 0


STANDARD = Terms()
NO_EXTRAS = Extras()
