"""Replaces secrets and personal details with placeholders, by pattern.

Patterns are ASCII-only so that a value is found between Chinese characters, which
Unicode counts as part of the same word. Every repeat is bounded or anchored, so time
stays linear in the text.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

Namer = Callable[[str, str], str]  # From a label and a value to what stands in the brackets.

_PLACEHOLDER = re.compile(r"\[[A-Z_]+(?:_[0-9a-f]{6})?\]")


@dataclass(frozen=True)
class _Rule:
    label: str
    pattern: re.Pattern[str]
    is_real: Callable[[str], bool]
    cue: re.Pattern[str] | None  # Found, in lower case, wherever the pattern is, and far sooner.

    def replace(self, name: Namer, match: re.Match[str]) -> str:
        value = match["value"]
        if not self.is_real(value) or _PLACEHOLDER.fullmatch(value):
            return match[0]
        start, stop = (at - match.start() for at in match.span("value"))
        return (
            f"{match[0][:start]}[{name(self.label, value.replace(_BOUNDARY, ''))}]{match[0][stop:]}"
        )


def _rule(
    label: str,
    value: str,
    after: str = "",
    check: Callable[[str], bool] = bool,
    cue: re.Pattern[str] | None = None,
) -> _Rule:
    return _Rule(label, re.compile(f"{after}(?P<value>{value})", re.ASCII), check, cue)


def _digits(value: str) -> list[int]:
    return [int(character) for character in value if character.isdigit()]


def _passes_luhn(value: str) -> bool:
    digits = _digits(value)[::-1]
    return (sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10 == 0


def _is_iban(value: str) -> bool:
    compact = value.replace(" ", "")
    return int("".join(str(int(c, 36)) for c in compact[4:] + compact[:4])) % 97 == 1


def _is_phone_length(value: str) -> bool:
    return 7 <= len(_digits(value)) <= 15


def _is_not_a_word(value: str) -> bool:
    return not value.rstrip(".!?").isalpha()


_NUMBER_START = r"(?<![\w+])(?<!\d[.-])"
_NUMBER_END = r"(?!\w|[.-]\d)"
_PASSWORD = r"(?i:pass(?:word|wd|phrase|code)|pwd|_pass|密码|口令)"
_SECRET_NAME = (
    rf"(?:{_PASSWORD}|_KEY|(?i:secret(?:[_ -]?(?:access[_ -]?)?key)?"
    r"|(?:api|access|private|account)[_ -]?key|token|session_?id|密钥|秘钥|令牌))"
)
_A_NAME = re.compile("pass|pwd|key|secret|token|session|密|钥|令")
_ASSIGNED = r"""\\?["'*]{0,2}[ \t]{0,20}(?:[:=：]|[是为][:：]?)\*{0,2}[ \t]{0,20}"""
_URL_REST = r"""[^\s"'<>)\]\x80-\U0010ffff]*"""
_PRIVATE_HOST = (
    r"(?:localhost|(?:10|127)(?:\.\d{1,3}){3}|(?:192\.168|172\.(?:1[6-9]|2\d|3[01]))(?:\.\d{1,3}){2}"
    r"|(?:[\w-]{1,63}\.){0,8}(?:internal|intranet|corp)(?:\.[\w-]{1,63}){0,8}"
    r"|(?:[\w-]{1,63}\.){1,8}(?:local|lan)|[\w-]{1,63})(?![\w-]|\.\w)"
)

_numeric = partial(_rule, cue=re.compile("[0-9]"))
_named = partial(_rule, "SECRET", cue=_A_NAME)

_RULES = (
    _rule("SECRET", r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[\s\S]*?(?:-----END [A-Z ]{0,40}-----|\Z)"),
    _rule(
        "SECRET",
        r"(?:(?:sk|pk|rk|gsk|xai|pplx|glpat|gh[pousr]|github_pat|xox[abprs]|whsec|ctx)[-_][\w-]{16,}"
        r"|hf_[A-Za-z0-9]{30,}|(?:AKIA|ASIA)[A-Z0-9]{16}|LTAI[A-Za-z0-9]{12,}|AIza[\w-]{30,}"
        r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
        after=r"(?<![\w-])",
        check=lambda value: not re.fullmatch(r"[a-z]+(?:_[a-z]+){2,}", value),
    ),
    _rule(
        "SECRET",
        r"[\w.~+/=-]{8,}",
        after=r"(?i:\b(?:bearer|authorization\W{1,6}basic) )",
        check=_is_not_a_word,
    ),
    _rule("SECRET", r"[^\s/:@]{0,100}:[^\s/@]{1,200}(?=@)", after="://"),
    _rule(
        "SECRET", r"""[^\s&#"'<>\x80-\U0010ffff]+""", after=r"(?i:[?&](?:key|sig|signature|auth)=)"
    ),
    _named(r"""[^"'\\\n]{3,200}""", after=_SECRET_NAME + _ASSIGNED + r"""\\?["'“]"""),
    _rule("SECRET", r"""[^\n"\\]{4,2000}""", after=r"(?i:cookie)\W{0,3}: ?\W{0,2}(?=[\w.-]+=)"),
    _rule("SECRET", r"\S+:\S+", after=r"curl [^\n]{0,200}?(?:-u|--user) "),
    _rule("SECRET", r"\S{3,}", after=r"mysql\w* [^\n]{0,200}?(?<= )-p"),
    _numeric(
        "SECRET",
        r"\d{3,8}\b",
        after=r"(?i:\b(?:pin|cv[vc]2?|otp|(?:security|verification) code)|验证码|安全码)"
        r"(?: is|是|为)?[:： ]{0,2}",
    ),
    # A password may have spaces and commas, so it runs to the end of its sentence.
    _named(
        r"""(?![\["'])(?:(?![.,;] )[ !#-\[\]-~]){4,100}""",
        after=_PASSWORD + r"\*{0,2}[:：]\*{0,2} ?(?! )",
    ),
    _named(r"""[^\s"'\\,;&\[\x80-\U0010ffff]{4,}""", after=_SECRET_NAME + _ASSIGNED),
    _named(
        r"[!-~]{3,}[!-+\-/-~]",
        after=_SECRET_NAME + r"(?:(?: (?:for|to|of|on)(?: \w+){1,4})? is:?)? (?!\[)",
        check=_is_not_a_word,
    ),
    _rule(
        "SECRET",
        r"[^\s\[，。；！？]{4,40}",
        after=r"(?:密码|口令)[是为:：]{1,2}",
        check=lambda value: bool(_digits(value)),
    ),
    _rule("INTERNAL_LINK", rf"https?://{_PRIVATE_HOST}{_URL_REST}"),
    _rule(
        "EMAIL",
        r"[\w.%+-]{1,64}@(?:[A-Za-z0-9-]{1,63}\.){1,8}[A-Za-z]{2,24}",
        after=r"(?<![\w.%+-])",
    ),
    _numeric(
        "NATIONAL_ID",
        r"(?:[1-9]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d{4}[\dXx]|\d{3}-\d\d-\d{4})"
        + _NUMBER_END,
        after=_NUMBER_START,
    ),
    _numeric(
        "BANK_ACCOUNT", r"[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b", r"\b", _is_iban
    ),
    # Longest first: a card is often followed by its expiry date or security code.
    *(
        _numeric("CARD", card + _NUMBER_END, after=_NUMBER_START, check=_passes_luhn)
        for card in (
            r"[2-6]\d{3}(?:[ -]\d{4}){3}[ -]\d{3}",
            r"[2-6]\d{3}(?:(?:[ -]\d{4}){3}|[ -]\d{6}[ -]\d{4,5}|\d{9,15})",
        )
    ),
    _numeric(
        "PHONE",
        r"(?:\+[1-9]\d{0,2}[ .-]?(?:\(\d{1,4}\)[ .-]?)?\d{1,12}(?:[ .-]\d{2,8}){0,4}"  # any country
        r"|(?:86[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}|0\d{2,3}[ -]\d{7,8}"  # China
        r"|0\d{2,4} \d{3,4} ?\d{3,4}"  # United Kingdom
        r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4})" + _NUMBER_END,  # North America
        after=_NUMBER_START,
        check=_is_phone_length,
    ),
    _numeric(
        "PHONE",
        r"\d[\d -]{5,16}\d" + _NUMBER_END,
        after=r"""(?i:phone|mobile|\btel|call me (?:at|on)|电话|手机)"""
        r"""(?:[ _]?number|号码?)?(?: is|是|为)?[\\"':： ]{0,6}""",
        check=_is_phone_length,
    ),
)
_CUES = {rule.cue for rule in _RULES if rule.cue}

_ONE_WORD = re.compile(r"(?![A-Za-z][a-z]*[.!?]*$)[!-~]{4,100}")
_ASKS_FOR_A_SECRET = re.compile(rf"{_PASSWORD}|\bPIN\b|API key|验证码|密钥", re.ASCII)
_UNICODE_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_LETTER_ESCAPE = re.compile(r"\\[nrt]")
_BOUNDARY = "\ufdd0"  # Unicode reserves it for a program's own use.
_WIDE = "".join(map(chr, [*range(0xFF10, 0xFF1A), *range(0xFF21, 0xFF3B), *range(0xFF41, 0xFF5B)]))
_TO_NARROW = {ord(wide): ord(wide) - 0xFEE0 for wide in _WIDE + "＠"}


def redact(
    text: str, patterns: Sequence[str] = (), name: Namer = lambda label, value: label
) -> str:
    """`patterns` are the admin's own."""
    # Tool calls and results are JSON, whose escapes would hide where a value starts.
    text = _UNICODE_ESCAPES.sub(lambda match: json.loads(f'"{match[0]}"'), text)
    text = text.translate(_TO_NARROW)
    text = _redact_own(text, patterns, name) if patterns else text
    text = _LETTER_ESCAPE.sub(rf"\g<0>{_BOUNDARY}", text)
    lowered = text.lower()
    absent = {cue for cue in _CUES if not cue.search(lowered)}
    for rule in _RULES:
        if rule.cue not in absent:
            text = rule.pattern.sub(partial(rule.replace, name), text)
    return text.replace(_BOUNDARY, "")


def is_bare_secret(text: str, before: str) -> bool:
    """One word, in answer to a request for a password."""
    return bool(_ONE_WORD.fullmatch(text.strip()) and _ASKS_FOR_A_SECRET.search(before[-200:]))


def _redact_own(text: str, patterns: Sequence[str], name: Namer) -> str:
    """In one pass, so that no pattern matches inside another's placeholder."""
    spans = sorted(m.span() for pattern in patterns for m in re.finditer(pattern, text) if m[0])
    pieces, at = [], 0
    for start, stop in spans:
        if stop > at:
            pieces += [text[at:start], f"[{name('PRIVATE', text[max(at, start) : stop])}]"]
            at = stop
    return "".join(pieces) + text[at:]
