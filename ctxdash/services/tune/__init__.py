"""Tune: samples of traffic, and the sweeps that replay policies over them."""
