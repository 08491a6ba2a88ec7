"""Model traffic: an OpenAI-compatible endpoint that trims, forwards and logs.

A call goes through middleware.py, views.py, admission.py (key, upstream, trimming), relay.py (to
the upstream and back) and log_queue.py. All that is particular to an API is in protocols/.
"""
