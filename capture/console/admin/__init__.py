from django.contrib import admin
from django_q import admin as django_q_admin  # noqa: F401  Registers the models that are unregistered below.
from django_q.models import Failure, OrmQ, Schedule, Success

from capture.console.admin import people, portals, projects

__all__ = ["people", "portals", "projects"]

# A schedule runs any function that it names, and the rest is bookkeeping.
admin.site.unregister([model for model in (Schedule, Success, Failure, OrmQ) if admin.site.is_registered(model)])
