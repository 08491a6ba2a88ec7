"""The Rehearsal pages: does a real model answer the same with trimmed history?"""
