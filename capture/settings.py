"""Every `CAPTURE_…` setting is read from the environment variable of the same name. See docs/settings.md."""

import logging
import secrets
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
import environ
import platformdirs
from csp.constants import NONE, SELF
from django.core.exceptions import ImproperlyConfigured

from capture.core import envvars as env
from capture.core import files, logs
from capture.core.db import wal

django_stubs_ext.monkeypatch()

KIB = 1024
MIB = 1024 * KIB

# Storage and keys

CAPTURE_DATA_DIR = files.private_folder(
    env.read("CAPTURE_DATA_DIR", platformdirs.user_data_path("capture"), Path).expanduser()
)
SECRET_KEY = env.secret("CAPTURE_SECRET_KEY", "", str) or files.stored_secret(
    CAPTURE_DATA_DIR / "secret.key", lambda: secrets.token_urlsafe(48)
)
CAPTURE_ENCRYPTION_KEYS: list[str] = env.secret("CAPTURE_ENCRYPTION_KEYS", [], env.words)


def _postgresql(url: str) -> dict[str, Any]:
    with suppress(ValueError):  # urllib's errors quote the part that they cannot read, which may be the password.
        if urlsplit(url).scheme in ("postgres", "postgresql"):
            database: dict[str, Any] = environ.Env.db_url_config(url)
            options = {"connect_timeout": 5, "tcp_user_timeout": 15_000} | database.get("OPTIONS", {})
            return database | {"ENGINE": "capture.core.db.postgresql", "OPTIONS": options}
    raise ValueError("give a PostgreSQL URL, such as postgres://user:password@host/name, its password percent-encoded")


_SQLITE: dict[str, Any] = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": CAPTURE_DATA_DIR / "capture.sqlite3",
    "OPTIONS": {
        "transaction_mode": "IMMEDIATE",
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
        "factory": wal.Connection,
    },
}
_database = env.secret("DATABASE_URL", _SQLITE, _postgresql)
# Persistent connections rather than Django's pool, which does not survive django-q2's fork.
DATABASES = {"default": _database | {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Addresses

CAPTURE_BIND = env.read("CAPTURE_BIND", ("127.0.0.1", 8000), env.host_and_port)
CAPTURE_PUBLIC_URL = env.read("CAPTURE_PUBLIC_URL", "", env.origin)
CAPTURE_TRUSTED_PROXIES: list[env.Network] = env.read("CAPTURE_TRUSTED_PROXIES", [], env.networks)
CAPTURE_ALLOWED_NETWORKS: list[env.Network] = env.read("CAPTURE_ALLOWED_NETWORKS", [], env.networks)
CAPTURE_CUSTOMER_NETWORKS: list[env.Network] = env.read("CAPTURE_CUSTOMER_NETWORKS", [], env.networks)
CAPTURE_OUTBOUND_PROXY = env.secret("CAPTURE_OUTBOUND_PROXY", "", env.proxy_url)
CAPTURE_NO_PROXY: list[env.Hosts] = env.read("CAPTURE_NO_PROXY", [], env.host_patterns)
CAPTURE_CA_BUNDLE = env.read("CAPTURE_CA_BUNDLE", "", env.certificates_file)

_host = urlsplit(CAPTURE_PUBLIC_URL).hostname or CAPTURE_BIND[0]
if _host in ("0.0.0.0", "::"):  # noqa: S104
    ALLOWED_HOSTS = ["*"]
else:
    ALLOWED_HOSTS = [f"[{_host}]" if ":" in _host else _host, "localhost", "127.0.0.1", "[::1]"]
SECURE_REDIRECT_EXEMPT = [r"^api/metrics\Z"]
CSRF_FAILURE_VIEW = "capture.core.pages.views.csrf_failure"
CSRF_TRUSTED_ORIGINS = [CAPTURE_PUBLIC_URL] if CAPTURE_PUBLIC_URL else []

if CAPTURE_PUBLIC_URL.startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = int(timedelta(days=365).total_seconds())
    # Subdomains and the browsers' preload list are the domain owner's decision, not one application's.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

# Logging in

CAPTURE_OIDC_ISSUER = env.read("CAPTURE_OIDC_ISSUER", "", env.issuer)
CAPTURE_OIDC_CLIENT_ID = env.read("CAPTURE_OIDC_CLIENT_ID", "", str)
CAPTURE_OIDC_CLIENT_SECRET = env.secret("CAPTURE_OIDC_CLIENT_SECRET", "", str)
CAPTURE_OIDC_SCOPES = env.read("CAPTURE_OIDC_SCOPES", ["profile", "email"], env.words)
CAPTURE_OIDC_GROUPS_CLAIM = env.read("CAPTURE_OIDC_GROUPS_CLAIM", "groups", lambda name: "" if name == "none" else name)
CAPTURE_OIDC_OPERATOR_GROUP = env.read("CAPTURE_OIDC_OPERATOR_GROUP", "", str)
CAPTURE_OIDC_KEY_DAYS = env.count("CAPTURE_OIDC_KEY_DAYS", 30)
CAPTURE_PASSWORD_LOGIN = env.read("CAPTURE_PASSWORD_LOGIN", True, env.on_or_off)
CAPTURE_SESSION_SECONDS = env.count("CAPTURE_SESSION_SECONDS", int(timedelta(hours=12).total_seconds()))
CAPTURE_ACCESS_CONTACT = env.read("CAPTURE_ACCESS_CONTACT", "", str)

env.together(
    CAPTURE_OIDC_ISSUER=CAPTURE_OIDC_ISSUER,
    CAPTURE_OIDC_CLIENT_ID=CAPTURE_OIDC_CLIENT_ID,
    CAPTURE_OIDC_CLIENT_SECRET=CAPTURE_OIDC_CLIENT_SECRET,
)
if not (CAPTURE_PASSWORD_LOGIN or CAPTURE_OIDC_ISSUER):
    raise ImproperlyConfigured("CAPTURE_PASSWORD_LOGIN is off, so set CAPTURE_OIDC_ISSUER, or nobody can log in.")
if CAPTURE_OIDC_OPERATOR_GROUP and not (CAPTURE_OIDC_ISSUER and CAPTURE_OIDC_GROUPS_CLAIM):
    raise ImproperlyConfigured("CAPTURE_OIDC_OPERATOR_GROUP needs CAPTURE_OIDC_ISSUER and a CAPTURE_OIDC_GROUPS_CLAIM.")

# Limits

CAPTURE_MAX_PAYLOAD_BYTES = env.count("CAPTURE_MAX_PAYLOAD_BYTES", MIB)
CAPTURE_MAX_GITHUB_BYTES = env.count("CAPTURE_MAX_GITHUB_BYTES", 25 * MIB)
CAPTURE_MAX_PAYLOAD_DEPTH = env.count("CAPTURE_MAX_PAYLOAD_DEPTH", 100)
CAPTURE_MAX_ATTACHMENT_BYTES = env.count("CAPTURE_MAX_ATTACHMENT_BYTES", 10 * MIB)
CAPTURE_MAX_BATCH_MESSAGES = env.count("CAPTURE_MAX_BATCH_MESSAGES", 1000)
CAPTURE_MAX_BATCH_BYTES = env.count("CAPTURE_MAX_BATCH_BYTES", 10 * MIB)
CAPTURE_MAX_REQUEST_DELIVERIES = env.count("CAPTURE_MAX_REQUEST_DELIVERIES", 100_000)
CAPTURE_MAX_NAME_LENGTH = env.count("CAPTURE_MAX_NAME_LENGTH", 255)
CAPTURE_MAX_TIMEOUT_SECONDS = env.count("CAPTURE_MAX_TIMEOUT_SECONDS", 60)
CAPTURE_MAX_DELAY_SECONDS = env.count("CAPTURE_MAX_DELAY_SECONDS", int(timedelta(days=30).total_seconds()))
CAPTURE_MAX_TEST_SENDS = env.count("CAPTURE_MAX_TEST_SENDS", 1000)
CAPTURE_MAX_MANUAL_RETRIES = env.count("CAPTURE_MAX_MANUAL_RETRIES", 10)
CAPTURE_CUSTOMER_ENDPOINTS = env.count("CAPTURE_CUSTOMER_ENDPOINTS", 20)
CAPTURE_CUSTOMER_TEST_SENDS = env.count("CAPTURE_CUSTOMER_TEST_SENDS", 100)
CAPTURE_CUSTOMER_RETRIES = env.count("CAPTURE_CUSTOMER_RETRIES", 10_000)
CAPTURE_DISABLE_AFTER_DAYS = env.count("CAPTURE_DISABLE_AFTER_DAYS", 5)
CAPTURE_PAGE_SIZE = env.count("CAPTURE_PAGE_SIZE", 50)
CAPTURE_MAX_PAGE_SIZE = env.count("CAPTURE_MAX_PAGE_SIZE", 500)
CAPTURE_AUDIT_RETENTION_DAYS = env.count("CAPTURE_AUDIT_RETENTION_DAYS", 365)

# Processes

CAPTURE_WEB_PROCESSES = env.count("CAPTURE_WEB_PROCESSES", 2)
CAPTURE_WEB_THREADS = env.count("CAPTURE_WEB_THREADS", 8)
# Longer than a load balancer's usual 60, so that it never sends a request into a connection that is being closed.
CAPTURE_WEB_KEEPALIVE_SECONDS = env.count("CAPTURE_WEB_KEEPALIVE_SECONDS", 75)
# SQLite has one writer at a time, so a second drain would only take turns away from publishers.
CAPTURE_DRAINS = env.count("CAPTURE_DRAINS", 1 if _database is _SQLITE else 2)
CAPTURE_SENDERS = env.count("CAPTURE_SENDERS", 1280)
CAPTURE_WORKER_HEALTH_BIND: tuple[str, int] | None = env.read("CAPTURE_WORKER_HEALTH_BIND", None, env.host_and_port)

Q_CLUSTER = {
    "name": "capture",
    "broker_class": "deliveries.worker.broker.DisposableTasks",
    # Room for every drain, for its successor, and for one other task.
    "workers": 2 * CAPTURE_DRAINS + 1,
    "queue_limit": 1,
    "recycle": 1,
    "timeout": 900,
    "retry": 1800,
    "save_limit": -1,
    "catch_up": False,
    "log_level": "WARNING",
}
# Tasks that django-q2's scheduler runs, with the minutes between runs.
SCHEDULED_TASKS = {
    "capture.console.upkeep.prune_for_a_while": 1,
    "deliveries.worker.inboxes.fetch_reports": 1,
    "deliveries.worker.tokens.look_after_tokens": 60,
    "failures.alerts.publish_alerts": 1,
    "messages_app.summaries.resolve_settled": 1,
    "failures.jobs.resume_all": 1,
    "failures.tallies.count_new_history": 1,
    "messages_app.cancellations.sort_new": 1,
    "messages_app.sensitive.sweep": 1,
}
if _database is _SQLITE:
    SCHEDULED_TASKS["capture.core.db.wal.erase_log"] = 1
# The supervisor calls these every two seconds. They look for work that cannot wait, and leave any long work to a task.
WORKER_WATCHES = [
    "failures.disabling.watch",
    "failures.jobs.resume_stalled",
    "messages_app.summaries.watch",
    "messages_app.sensitive.watch",
]

# Django

INSTALLED_APPS = [
    "capture",
    "capture.core",
    "deliveries",
    "messages_app",
    "failures",
    "capture.console.apps.ConsoleConfig",
    "capture.console.apps.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_filters",
    "django_htmx",
    "django_q",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "drf_standardized_errors",
    "guardian",
    "rest_framework",
]
MIDDLEWARE = [
    "capture.core.request_log.log_requests",
    "capture.core.middleware.health_check",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "capture.portal.middleware.portal",
    "capture.core.middleware.refuse_unreadable_urls",
    "capture.core.middleware.AuditDenialsMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "capture.core.pages.zones.viewer_zone",
    "capture.core.middleware.DatabaseOutageMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "capture.urls"
WSGI_APPLICATION = "capture.wsgi.application"
TIME_ZONE = "UTC"
USE_I18N = False
FORMAT_MODULE_PATH = "capture.core.formats"

_package = Path(__file__).parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel carries the templates inside the package, where APP_DIRS finds them; a checkout has them beside it.
        "DIRS": [] if (_package / "templates").is_dir() else [_package.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "capture.console.shell.shell",
            ],
        },
    },
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

AUTH_USER_MODEL = "capture.User"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
    "guardian.backends.ObjectPermissionBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
ANONYMOUS_USER_NAME = None
# By user and address together. By address alone, one person's typing would lock out everyone behind a proxy.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_CLIENT_IP_CALLABLE = "capture.core.origins.client_ip"
AXES_LOCKOUT_TEMPLATE = "registration/locked_out.html"
AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = False
# Not in a cookie, which is lost with the answer that a double click abandons.
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "/"
# Cookies ignore ports, so Django's usual names would collide with other projects on the same host.
SESSION_COOKIE_NAME = "capture_session"
SESSION_COOKIE_AGE = CAPTURE_SESSION_SECONDS
# How long a link from `capture loginlink` works. Capture has no other use for Django's tokens.
PASSWORD_RESET_TIMEOUT = int(timedelta(minutes=10).total_seconds())

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "img-src": [SELF, "data:"],
        "base-uri": [NONE],
        "object-src": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
    },
}

# The log

CAPTURE_LOG_FORMAT = env.read("CAPTURE_LOG_FORMAT", "plain", logs.format_named)
CAPTURE_LOG_LEVEL = env.read("CAPTURE_LOG_LEVEL", logging.WARNING, logs.level_named)
# Below warnings, libraries log URLs, SQL and whole mails.
_library_level = max(CAPTURE_LOG_LEVEL, logging.WARNING)
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "filters": {"request": {"()": "capture.core.request_log.NameTheRequest"}},
    "handlers": {"stderr": {"()": logs.Handler, "log_format": CAPTURE_LOG_FORMAT, "filters": ["request"]}},
    "root": {"handlers": ["stderr"], "level": _library_level},
    "loggers": {
        # Authlib's debug lines hold a login's PKCE verifier.
        "authlib": {"level": _library_level},
        **{name: {"level": CAPTURE_LOG_LEVEL} for name in ("capture", "deliveries", "failures", "messages_app")},
        "django": {"handlers": [], "level": _library_level},
        "django.request": {"level": max(CAPTURE_LOG_LEVEL, logging.ERROR)},
        # gunicorn keeps its entries from the root.
        "gunicorn.error": {"handlers": ["stderr"], "propagate": False},
        # urllib3's warnings quote URLs and replies.
        "urllib3": {"level": "CRITICAL"},
    },
}

# The API

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["capture.core.api.authentication.KeyAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["capture.core.api.admission.IsAdmitted"],
    "DEFAULT_PARSER_CLASSES": ["capture.core.api.parsers.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["capture.core.api.lists.StrictFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "capture.core.api.lists.NewestFirstPagination",
    "DEFAULT_SCHEMA_CLASS": "capture.core.api.schema.AutoSchema",
    "DEFAULT_METADATA_CLASS": None,
    "EXCEPTION_HANDLER": "drf_standardized_errors.handler.exception_handler",
    "URL_FORMAT_OVERRIDE": None,
}
DRF_STANDARDIZED_ERRORS = {"EXCEPTION_HANDLER_CLASS": "capture.core.api.errors.ExceptionHandler"}
SPECTACULAR_SETTINGS = {
    "TITLE": "Capture",
    "DESCRIPTION": (
        "Publish a message once. Capture delivers it to every channel that subscribes to it.\n\n"
        "To try a route, press **Authorize** and enter an API key. `capture createkey USER` prints one."
    ),
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api",
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["capture.core.api.admission.IsAdmitted"],
    "SERVE_AUTHENTICATION": [
        "capture.core.api.authentication.KeyAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "ENUM_NAME_OVERRIDES": {
        "ChannelKind": "deliveries.transports.kinds.kind_choices",
        "Cause": "deliveries.transports.outcomes.Cause",
        "SuppressionCause": "deliveries.transports.outcomes.SuppressionCause",
        "FailureKind": "deliveries.models.FailureKind",
        "JobStatus": "failures.models.jobs.Job.Status",
        "EndpointRoleName": ["reader", "contributor"],
        "ProjectRoleName": ["viewer", "developer"],
        "DeliveryStatus": "deliveries.models.Status",
        "MessageStatus": "messages_app.models.MessageStatus",
        "SourceKind": "deliveries.models.SourceKind",
    },
}
