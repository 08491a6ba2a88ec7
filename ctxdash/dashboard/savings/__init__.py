"""The Savings page: did the policy really save, and did quality hold?"""
