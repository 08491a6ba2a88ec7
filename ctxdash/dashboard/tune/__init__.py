"""The Tune page: what would a policy have saved, and what would it have forgotten?"""
