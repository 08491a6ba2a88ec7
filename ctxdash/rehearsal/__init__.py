"""Rehearsal: logged calls asked again, with full and with trimmed history, and the answers compared."""
