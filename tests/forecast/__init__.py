"""A yardstick for replay's forecast: the bill that the same traffic runs up through the gateway.

`stand_in` and `traffic` import nothing from ctxdash. `benchmarks/forecast.py` runs the whole grid.
"""
