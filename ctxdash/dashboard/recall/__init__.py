"""The Recall pages: does the bot still know what it was told?"""
