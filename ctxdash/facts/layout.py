"""Tells prose from the code, output and JSON around it."""

import re

_BLOCK_EDGE = re.compile(
    r"\s*(?:```|</?(?:output|stdout|stderr|observation|result|tool_\w+)>)", re.I
)
_OUTPUT_OPENING = re.compile(
    r"\s*(?:<(?:returncode|output|stdout|observation|result|tool_)|observation\b|exit code"
    r"|traceback \(|execution result|tool (?:output|result))",
    re.IGNORECASE,
)
_DATA_LINE = re.compile(
    r"^(?:\t| {4}(?! *[-*•] )|[#+>$@<{}\[\]|]{1,3}\s|\s*\d+[:\t]|[\w./-]+:\d+:|\S{0,200}/\S+$)"
    r"""|[{};]$|==|=>|->|::|\w\(.{0,200}\)[:,]?$|^\s*[\w.]+ = |^\s*(?:from \S+ )?import [\w.]+|": """
)
_ASKS_FOR_A_COMMAND = re.compile(
    r"```(?:bash|sh|shell)\b|^Action:|<(?:execute|function|tool_call)", re.M
)


def split(text: str) -> tuple[str, str]:
    """The prose, and the rest."""
    if _OUTPUT_OPENING.match(text):
        return "", text
    prose: list[str] = []
    data: list[str] = []
    in_block = False
    for line in text.splitlines():
        is_edge = bool(_BLOCK_EDGE.match(line))
        in_block ^= (
            is_edge and line.count("```") != 2 and not ("</" in line and line.count("<") > 1)
        )
        (data if in_block or is_edge or _DATA_LINE.search(line) else prose).append(line)
    return "\n".join(prose), "\n".join(data)


def asks_for_a_command(text: str) -> bool:
    return bool(_ASKS_FOR_A_COMMAND.search(text))
