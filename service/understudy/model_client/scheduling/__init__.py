"""Decides which queries go to which replica of a model, in what batches, and when.

Read `scheduler.py` first. `batcher.py` runs it with real threads and a real clock. The other
modules have neither, so that tests can simulate them. Each class changes only its own fields:

    Scheduler       the queue, the retries, and the callers' usual time budget
    FailurePolicy   the retry budget
    Quarantine      the kinds of query that the model refuses, and their own queues
    ReplicaSet      which replicas are preferred, usable or left out
    Replica         its calls in flight, its recent health, and its Breaker
    AdaptiveLimits  a replica's batch size, its concurrency, and its LatencyEstimate
    Ticket          the replies for one page
"""
