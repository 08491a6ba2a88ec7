"""Savings: did a policy that is live really save, and did quality hold?"""
