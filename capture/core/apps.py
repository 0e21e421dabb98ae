from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_in
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate, pre_migrate

from capture.core.db import letter_case, limits, statistics
from capture.core.db.connecting import prepare_connection


class CoreConfig(AppConfig):
    name = "capture.core"
    label = "capture"

    def ready(self) -> None:
        from capture.core.logins import fix_end_of_session

        letter_case.register_lookups()
        user_logged_in.connect(fix_end_of_session)
        connection_created.connect(prepare_connection)
        pre_migrate.connect(limits.lift_for_migrations, sender=self)
        post_migrate.connect(limits.restore_after_migrations, sender=self)
        post_migrate.connect(statistics.describe_indexes, sender=self)
