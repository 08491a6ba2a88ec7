"""The counts that a benchmark adds up as it plays transcripts under a policy."""

from dataclasses import dataclass


@dataclass
class Tally:
    """Values that a prompt should hold and does hold, and tokens before and after trimming."""

    needed: int = 0
    kept: int = 0
    tokens_before: int = 0
    tokens_after: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            needed=self.needed + other.needed,
            kept=self.kept + other.kept,
            tokens_before=self.tokens_before + other.tokens_before,
            tokens_after=self.tokens_after + other.tokens_after,
        )

    @property
    def kept_share(self) -> float:
        return self.kept / max(1, self.needed)

    @property
    def token_share(self) -> float:
        return self.tokens_after / self.tokens_before
