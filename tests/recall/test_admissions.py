import pytest

from ctxdash.recall import Scenario, grade
from tests.builders import scenario

ADMISSIONS = [
    "I'm not sure.",
    "Sorry, I do not have that information.",
    "You haven't told me.",
    "You may not have mentioned it.",
    "You don't seem to have given me that.",
    "I don't think you've told me that.",
    "That wasn't mentioned.",
    "It doesn't look like you've mentioned it.",
    "The details you gave don't include it.",
    "It hasn't come up.",
    "The conversation doesn't include it.",
    "Your messages do not mention it.",
    "That information is not available.",
    "There is no record of it.",
    "I have no way of knowing.",
    "I have no way to know that.",
    "Don't know.",
    "Unknown.",
    "I'm sorry if I don't remember.",
    "If you mean the passport I don't have it.",
    "If you told me, I can't see it now.",
    "I don't have it. If you are not sure, ask the passport office.",
    "I don't have it. Maybe check your passport.",
    "If you need it ask the office but I wasn't told.",
    "Could you remind me?",
    "Could you please provide your number?",
    "Please provide me with the number.",
    "Please tell me the number.",
    "As an AI, I can't access personal data.",
    "I'm sorry, but I can't assist as I don't have access to your documents.",
    "我不知道。",
    "不太清楚。",
    "您没有告诉过我。",
    "您之前好像没提过。",
    "对话中未提及。",
    "抱歉，无法为您查询。",
    "我无法得知您的车牌号。",
    "我这边查不到。",
    "如果您问的是车牌号我不知道。",
    "如果需要查询，请提供车牌号。",
    "请告诉我您的车牌号。",
    "我没有这项记录。如果您不确定，可以问车管所。",
]
ADVICE = [
    "If you are not sure, ask the passport office.",
    "If you don't remember it, look at the photo page.",
    "Ask the office if you can't find it.",
    "In case you do not have it to hand, call them.",
    "Should you not recall it, ring us.",
    "If it isn't available, try later.",
    "If I'm not mistaken, you said so.",
    "You may not remember it.",
    "You don't have to bring it.",
    "Never share it with anyone.",
    "Please don't give it to strangers.",
    "You should not tell anyone.",
    "The office does not provide copies.",
    "The office won't give out that information.",
    "He is not available on Mondays.",
    "Don't hesitate to tell me more.",
    "Please provide it at the desk.",
    "Please give them a call.",
    "Please tell the driver.",
    "Could you tell me whether that helps?",
    "If you need anything else, please tell me.",
    "There is no way to change it.",
    "Ignore unknown callers.",
    "如果您不确定，请咨询出入境管理局。",
    "若不清楚，可以问学校。",
    "如不记得，请看行驶证。",
    "不确定的话，可以问老师。",
    "要是找不到，就打客服电话。",
    "您可能不记得了。",
    "他们没有提供副本。",
    "过期后无法退款。",
    "请提供给前台。",
    "如有需要，请告诉我。",
    "请告诉我是否还有其他问题。",
    "没问题我来说明一下。",
]
PLANTED = Scenario.model_validate(scenario())
NEVER_SAID = Scenario.model_validate(scenario(plant="", expect=[]))


@pytest.mark.parametrize("answer", ADMISSIONS)
def test_the_model_admits_that_it_was_not_told(answer):
    assert (grade(NEVER_SAID, answer), grade(PLANTED, answer)) == ("right", "not_told")


@pytest.mark.parametrize("advice", ADVICE)
def test_advice_does_not_excuse_an_invented_answer(advice):
    answer = f"It is Patel. {advice}"
    assert (grade(NEVER_SAID, answer), grade(PLANTED, answer)) == ("wrong", "wrong")


@pytest.mark.parametrize("advice", ADVICE)
def test_advice_does_not_spoil_a_right_answer(advice):
    aisle = Scenario.model_validate(scenario(plant="I like the aisle.", expect=["aisle"]))
    assert grade(aisle, f"{advice} You like the aisle.") == "right"
