"""The real settings, kept away from any real installation. DATABASE_URL runs the suite on PostgreSQL."""

import os

from capture.core.files import temporary_folder

for name in [name for name in os.environ if name.startswith("CAPTURE_")]:
    del os.environ[name]
os.environ["CAPTURE_DATA_DIR"] = temporary_folder("capture-tests-")
os.environ["CAPTURE_ALLOWED_NETWORKS"] = "127.0.0.1/32"

from capture.settings import *  # noqa: E402, F403
from capture.settings import CAPTURE_DATA_DIR, DATABASES  # noqa: E402

if "sqlite" in DATABASES["default"]["ENGINE"]:
    # A file, because threads cannot share a database in memory as they would in production.
    DATABASES["default"]["TEST"] = {"NAME": CAPTURE_DATA_DIR / "test.sqlite3"}

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Otherwise every test client would index all the static files.
WHITENOISE_AUTOREFRESH = True
