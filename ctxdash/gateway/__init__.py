"""Model traffic: endpoints in OpenAI's and Anthropic's protocols that trim, forward and log.

A call goes through middleware.py, views.py, admission.py (key, upstream, trimming), relay.py (to
the upstream and back) and log_queue.py. All that is particular to an API is in protocols/.
"""
