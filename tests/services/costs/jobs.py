"""Does a worker's part in repricing."""

from ctxdash.services.costs import repricing


def run_repricings():
    for job in repricing.outstanding():
        repricing.run_repricing(job.pk)
    assert not repricing.outstanding().exists()


def reprice(names):
    repricing.queue_repricing(names)
    run_repricings()
