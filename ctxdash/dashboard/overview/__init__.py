"""The Overview: where does my money go?"""
