"""The demo's settings: a temporary folder of its own, and none of the variables that describe a real installation."""

import os

from capture.core.files import temporary_folder

for name in [name for name in os.environ if name.startswith(("CAPTURE_", "DATABASE_URL")) and name != "CAPTURE_BIND"]:
    del os.environ[name]
os.environ["CAPTURE_DATA_DIR"] = temporary_folder("capture-demo-")
os.environ["CAPTURE_ALLOWED_NETWORKS"] = os.environ["CAPTURE_CUSTOMER_NETWORKS"] = "127.0.0.1/32"

from capture.settings import *  # noqa: E402, F403

IS_DEMO = True
SESSION_COOKIE_NAME = "capture_demo_session"
