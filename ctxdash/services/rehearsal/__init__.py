"""Rehearsals: drawn from the logs, carried out under a spending cap, and read back."""
