import secrets
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_network

import pytest
from django.core.exceptions import ImproperlyConfigured

from capture.core import envvars as env
from capture.core import files


@pytest.fixture
def read(monkeypatch):
    def read(parse, text):
        monkeypatch.setenv("CAPTURE_EXAMPLE", text)
        return env.read("CAPTURE_EXAMPLE", "default", parse)

    return read


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (env.networks, " 10.1.2.3/8, ::1,\r\n", [ip_network("10.0.0.0/8"), ip_network("::1/128")]),
        (env.networks, "10.0.0.0/8; ::1", [ip_network("10.0.0.0/8"), ip_network("::1/128")]),
        (env.networks, " ", "default"),
        (env.host_and_port, "[::1]:8000", ("::1", 8000)),
        (env.origin, "https://Capture.Example.com/", "https://capture.example.com"),
    ],
)
def test_values_as_people_type_them(read, parse, text, value):
    assert read(parse, text) == value


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (env.networks, "10.0.0.0/33"),
        (env.host_and_port, "8000"),
        (env.host_and_port, "localhost:80000"),
        (env.origin, "capture.example.com"),
        (env.origin, "https://example.com/capture"),
        (env.proxy_url, "socks5://proxy:1080"),
        (env.certificates_file, "/no/such/file.pem"),
        (env.certificates_file, __file__),
    ],
)
def test_an_unusable_value_names_its_variable(read, parse, text):
    with pytest.raises(ImproperlyConfigured, match="CAPTURE_EXAMPLE is not usable"):
        read(parse, text)


def test_the_data_folder_is_closed_to_others(tmp_path):
    tmp_path.chmod(0o755)
    assert files.private_folder(tmp_path).stat().st_mode & 0o777 == 0o700


def test_processes_that_start_together_agree_on_one_secret(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        found = set(pool.map(lambda _: files.stored_secret(tmp_path / "key", secrets.token_hex), range(8)))
    assert found == {(tmp_path / "key").read_text().strip()}


@pytest.fixture
def secret_file(monkeypatch, tmp_path):
    monkeypatch.setenv("CAPTURE_EXAMPLE_FILE", str(tmp_path / "secret"))
    return tmp_path / "secret"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_a_secret_in_a_file_as_people_save_it(secret_file, monkeypatch, encoding, ending):
    monkeypatch.setenv("CAPTURE_EXAMPLE", "")
    secret_file.write_bytes(f"hünter 2{ending}".encode(encoding))
    assert env.secret("CAPTURE_EXAMPLE", "default", str) == "hünter 2"


@pytest.mark.parametrize(
    ("saved", "variables", "cause"),
    [
        (b"hunter2", {"CAPTURE_EXAMPLE": "hunter2"}, "Both CAPTURE_EXAMPLE and CAPTURE_EXAMPLE_FILE are set"),
        (b"\xef\xbb\xbf\r\n", {}, "CAPTURE_EXAMPLE_FILE names is empty"),
        (b"hunter2\xff", {}, "CAPTURE_EXAMPLE_FILE names is not text"),
        (b"", {"CAPTURE_EXAMPLE_FILE": "~hunter2"}, "CAPTURE_EXAMPLE_FILE names cannot be read .No such file"),
        (b"http://me:hunter2/x@proxy", {}, "CAPTURE_EXAMPLE_FILE is not usable: give an http URL"),
    ],
)
def test_a_fault_in_a_secret_is_named_without_the_secret(secret_file, monkeypatch, saved, variables, cause):
    secret_file.write_bytes(saved)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ImproperlyConfigured, match=cause) as refusal:
        env.secret("CAPTURE_EXAMPLE", "", env.proxy_url)
    assert "hunter2" not in str(refusal.value)
