"""Apart from the models, so that `capture send` can offer them without loading Django's apps."""

from django.db import models


class SourceKind(models.TextChoices):
    ALERTING = "alerting", "Alerting"
    FLOW_BUILDER = "flow_builder", "FlowBuilder"
    REPORTER = "reporter", "Reporter"
    PLATFORM_APP = "platform_app", "PlatformApp"
    API = "api", "API"
