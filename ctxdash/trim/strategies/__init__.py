"""The strategies, a module each. To add one, write its module and list its record here."""

from ctxdash.trim.strategies import agent, budget, full, layered, selective, summary, window
from ctxdash.trim.strategies.strategy import Strategy

BY_NAME: dict[str, Strategy] = {
    strategy.name: strategy
    for strategy in (
        full.STRATEGY,
        window.STRATEGY,
        summary.STRATEGY,
        budget.STRATEGY,
        selective.STRATEGY,
        layered.STRATEGY,
        agent.STRATEGY,
    )
}
