"""What the scheduled django-q2 tasks share."""

# A task with more to do queues itself again after this long, since the drains' successors wait for the same workers.
TASK_SECONDS = 5
# A function in `WORKER_WATCHES` returns after this long, since the supervisor has other things to do.
WATCH_SECONDS = 0.5
