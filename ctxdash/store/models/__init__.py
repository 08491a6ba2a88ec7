from ctxdash.store.models.policies import PolicyVersion, ProjectPolicy
from ctxdash.store.models.prices import ModelAlias, ModelPrice
from ctxdash.store.models.projects import ApiKey, Project
from ctxdash.store.models.sweeps import Sweep, SweepPoint
from ctxdash.store.models.traffic import BILLED, Call, Conversation, Message

__all__ = [
    "BILLED",
    "ApiKey",
    "Call",
    "Conversation",
    "Message",
    "ModelAlias",
    "ModelPrice",
    "PolicyVersion",
    "Project",
    "ProjectPolicy",
    "Sweep",
    "SweepPoint",
]
