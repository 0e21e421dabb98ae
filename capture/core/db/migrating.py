"""Migrating a large database quickly."""

from typing import Any

from django.core.management import call_command
from django.db import connection, migrations
from django.db.models import CheckConstraint

from capture.core.db.limits import MAINTENANCE, time_limits


def migrate() -> None:
    if connection.vendor == "postgresql":
        call_command("migrate", interactive=False, verbosity=0)
        with time_limits(MAINTENANCE), connection.cursor() as cursor:
            cursor.execute("ANALYZE")  # The planner knows nothing of a new column until a tenth of its table changes.
        return
    # On SQLite, Django reads every foreign key of the whole database after each migration. Once is enough.
    database: Any = connection
    database.check_constraints = lambda table_names=None: None
    try:
        call_command("migrate", interactive=False, verbosity=0)
    finally:
        del database.check_constraints
    database.check_constraints()


class AddColumn(migrations.AddField):
    """Adds a plain, non-null field to a large table, with an optional `check` constraint on that field.

    On SQLite, Django copies the whole table for each. This uses ALTER TABLE, so the column keeps its default.
    """

    def __init__(self, model_name: str, name: str, field: Any, check: CheckConstraint | None = None) -> None:
        super().__init__(model_name, name, field)
        self.check = check

    def state_forwards(self, app_label: str, state: Any) -> None:
        super().state_forwards(app_label, state)
        if self.check:
            state.add_constraint(app_label, self.model_name_lower, self.check)

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        model = to_state.apps.get_model(app_label, self.model_name)
        if schema_editor.connection.vendor != "sqlite":
            super().database_forwards(app_label, schema_editor, from_state, to_state)
            if self.check:
                schema_editor.add_constraint(model, self.check)
            return
        field, quote = model._meta.get_field(self.name), schema_editor.quote_name
        definition, _ = schema_editor.column_sql(model, field)
        default = schema_editor.quote_value(schema_editor.effective_default(field))
        check = self.check.constraint_sql(model, schema_editor) if self.check else ""
        column = f"{quote(field.column)} {definition} DEFAULT {default} {check}"
        schema_editor.execute(f"ALTER TABLE {quote(model._meta.db_table)} ADD COLUMN {column}", None)
