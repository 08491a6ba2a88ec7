"""The Conversations pages: which are bloating, and how did each grow?"""
