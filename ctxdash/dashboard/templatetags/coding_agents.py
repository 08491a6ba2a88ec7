"""Advice to the users of coding agents, for templates."""

from django import template

from ctxdash.tune import agent_advice

register = template.Library()
register.filter(agent_advice.through_the_gateway)
register.filter(agent_advice.own_settings)
