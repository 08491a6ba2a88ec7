"""What a user says that has no value in it, yet must be remembered."""

import re

from ctxdash.facts.types import Rank
from ctxdash.lib.prose import folded, has_chinese, terms

_FIRM = re.compile(
    r"allerg|intoleran|anaphyla|epipen|\b(?:vegan|vegetarian|pescatarian|halal|kosher|co?eliac"
    r"|diabet\w+|pregnant|asthma\w*|wheelchair|colou?r.?blind|deaf|\w+-free)\b"
    r"|\b(?:my (?:\w+ )?name(?: is|'s)|call me|i go by|address me|refer to me|my pronouns)\b"
    r"|\b(?:reply|respond|answer|write|speak|talk|use|stick to|switch to|only|everything)\b[^.?!]{0,40}"
    r"\b(?:english|chinese|mandarin|cantonese|spanish|french|german|japanese|korean|portuguese|italian"
    r"|russian|arabic|dutch|hindi|polish|turkish|swedish|vietnamese|thai|metric|celsius)\b"
    r"|\b(?:(?:can't|cannot|can not|don't|do not|doesn't|never) (?:eat|drink|take|have any)"
    r"|under no circumstances|from now on|for the record|(?:keep|bear) in mind|must(?: not|n't))\b"
    r"|(?:^|[,:;] |\b(?:please|and|but|also) )(?:never|always|don't(?! worry| know)|do not|avoid"
    r"|make sure|remember|note that)\b"
    r"|\b(?:english|chinese|mandarin|spanish|french|german|japanese|portuguese|italian)(?: only| from (?:here|now)|, please)"
    r"|\b(?:leave .{1,40} alone|hands off|off.limits|hives|rash|hospital|this is \w+ (?:from|at|with))\b"
    r"|疹子|别[动碰改删]|免贵|抬头|过敏|不耐受|忌口|吃素|素食|清真|怀孕|糖尿病|哮喘|轮椅|我叫|叫我|我姓|称呼|我的名字"
    r"|不能[吃喝用碰]|不[吃喝碰]|千万|务必|一律|禁止|严禁|记住|记一下|请勿|(?:请|都|以后)(?:不要|别)"
    r"|用[中英日韩法德俄粤繁简].{0,3}[文语体]"
)
_SOFT = re.compile(
    r"\b(?:must|never|always|(?:i|we|can) only|only (?:use|want|on|by|in|after|before)|prefer\w*|rather|hate\w*|dislikes?|can't stand|favou?rite|afraid of"
    r"|can't|cannot|won't|(?:don't|do not|doesn't) (?:want|like|need|use|do|own|have|drive)"
    r"|not (?:interested|going|an option|keen)|no (?:more|longer|thanks)|rul(?:e|ed) out|reject\w*"
    r"|decided|(?:go|going) with|chose|settled on|instead|off the table|forget (?:about|the)|skip the"
    r"|still (?:need|have|haven't|owe)|remind me|to-?do|haven't \w+ yet|not yet|come back to|scratch that|i meant|any ?more"
    r"|(?:two|three|four|five|six|seven|eight|nine|ten) (?:of us|people|adults|guests|nights)"
    r"|deadline|budget|terms|has to|have to|needs? to be|required?|important"
    r"|(?:my|our) \w+(?: \w+){0,2} (?:is|are|has|have|was|gets|needs)"
    r"|(?:i'm|i am|we're|we are) (?:an?|from|based|in|on|not)|(?:i|we) (?:live|work|use|run|moved|own|have an?))\b"
    r"|\bmy (?:son|daughter|wife|husband|partner|kids?|child|children|baby|mother|mum|mom|father|dad"
    r"|sister|brother|dog|cat|doctor|boss|manager|knee|back)\b|\b(?:makes?|gives?) me\b"
    r"|\b(?:i'm|i am) (?!(?:\w+ing|\w+ly|sorry|glad|good|fine|happy|sure|just|so|here|curious|back"
    r"|ready|done|all|still|also|very|ok|okay|grateful|excited|interested)\b)\w"
    r"|\bi (?:like|love|enjoy|avoid) (?!it\b|that\b|this\b|the idea|your?\b|how\b|to\b|help\b)"
    r"|我的?(?:儿子|女儿|孩子|老婆|老公|太太|先生|妈|爸|父|母|爱人|老板)|受不了|晕[车船机]|恐高"
    r"|\bnow[.!]$|^\w+(?: \w+){1,3}, please[.!]?$|不再|[两二三四五六七八九十]个?[人位]|必须|只能|只要|只用|只[接收看坐住]|不要|不想|不用|不能|不行|不考虑|不喜欢|讨厌|喜欢|偏好|习惯|害怕|怕|别[给再用发打推]"
    r"|决定|就选|排除|算了|改[成为到]|换成|还没|待办|回头|提醒我|别忘|稍后|截止|预算|最好"
    r"|我们?(?:是(?!开玩笑|说|想|问)|住|在|家|用|有)|我们?的.{1,8}[是为叫]"
)
_DECISION = re.compile(
    r"^\W*(?:yes|yep|yeah|no|nope|nah|not|neither|don't|do not|go ahead|do it|let's|i'll take|wait|stop)\b(?! (?:worries|problem))"
    r"|\b(?:hold off|hang on|too (?:\w+)|keep it|leave it|cancel|go for it|(?:first|second|third|last|other|cheaper) (?:one|option))\b"
    r"|^(?:不|别|先|就|可以|行|要|是的|确认|算了)|太.{1,3}了|换一|第[一二三四五\d]|取消"
)
_SAYS_NOTHING = re.compile(
    r"\b(?:thanks?|appreciate\w*|grateful|hope|hoping|understand|understood|makes sense|sounds|bye|help\w*|assist\w*|let me know|proceed|go ahead)\b"
    r"|^\W*(?:(?:ok|okay|alright|yes|sure|great|well|so|now|and|then|also|please|just|hi|hello)\b\W*)*"
    r"(?:i(?:'d| would) (?:like|love)|i (?:just )?(?:want|need|see)\b|i(?:'m| am| was) (?:looking|wondering|trying)|that|let's|can|could|what|how|why"
    r"|(?:tell|give|show|explain|describe|write|draft|list|suggest|summari[sz]e|translate|check|find|continue|go on|try|fix|run|compare|recommend)\b)"
    r"|谢|再见|拜拜|明白|知道了|没问题|帮我|帮忙|给我|请问|麻烦|告诉我|[讲说]一?[讲说]|介绍|解释|推荐一|继续|我想(?:找|去|知道|问|了解)|什么|怎么|多少|哪|是否|吗|咋|啥"
)
_QUESTION = re.compile(r"[?？]$|[吗呢][。！]?$")
_OWN = re.compile(r"\b(?:i|i'm|my|me|we|our|please|you)\b|[我请]")


def rank_of_statement(sentence: str) -> Rank | None:
    """None for small talk, and for a question that states nothing."""
    sentence = folded(sentence)
    is_question = _QUESTION.search(sentence)
    if _FIRM.search(sentence) and (not is_question or _OWN.search(sentence)):
        return Rank.VITAL
    return Rank.STATED if not is_question and _SOFT.search(sentence) else None


def is_assertion(sentence: str) -> bool:
    """No list of cues covers all that matters, so what isn't a request or a courtesy is kept."""
    if _QUESTION.search(sentence) or _SAYS_NOTHING.search(folded(sentence)):
        return False
    # Two words; or, as Chinese gives pairs and singles, two characters about oneself or else four.
    fewest = 3 if "我" in sentence else 6 if has_chinese(sentence) else 2
    return len(set(terms(sentence))) >= fewest


def is_decision(reply: str) -> bool:
    """It takes up or turns down what was just offered."""
    return bool(_DECISION.search(folded(reply)))
