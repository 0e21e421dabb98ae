"""Telling a fault of one delivery from a fault of the worker's surroundings."""

import logging
import traceback

from django import db

from capture.core.db.encryption import EncryptionKeyError
from capture.core.logs import TRACEBACK
from deliveries.models import Delivery

logger = logging.getLogger(__name__)

# A drain waits these out.
SURROUNDINGS = (db.Error, OSError, MemoryError, EncryptionKeyError)


def is_own_fault(error: Exception) -> bool:
    """Of the database's errors, only those about a row's values can be."""
    return isinstance(error, db.DataError | db.IntegrityError) or not isinstance(error, SURROUNDINGS)


def log_fault(delivery: Delivery, error: Exception) -> None:
    """Without the exception's text, which may hold a URL, an address or a reply."""
    place = "".join(traceback.format_tb(error.__traceback__))
    logger.error("%s raised %s.\n%s\n%s", delivery.pk, type(error).__name__, TRACEBACK, place)
