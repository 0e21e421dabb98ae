from django import template

from deliveries.transports.outcomes import without_advice

register = template.Library()
register.filter(without_advice)
