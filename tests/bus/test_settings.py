import pytest

from treadle.bus import BusError
from treadle.bus.kafka.settings import load_settings

URL = "kafka://127.0.0.1:9092,[::1]:9093"


def test_a_file_as_windows_saves_it_is_read_and_variables_win(home, monkeypatch):
    (home / "kafka.toml").write_bytes(b'\xef\xbb\xbfusername = "a"\r\npassword_file = "gone"\r\npartitions = 4\r\n')
    monkeypatch.setenv("TREADLE_KAFKA_PASSWORD", "hunter2")
    monkeypatch.setenv("TREADLE_KAFKA_PARTITIONS", "32")
    monkeypatch.setenv("TREADLE_KAFKA_SERVICE_HOST", "from Kubernetes")
    settings = load_settings(URL)
    assert settings.servers == ["127.0.0.1:9092", "[::1]:9093"]
    assert (settings.username, settings.password, settings.partitions) == ("a", "hunter2", 32)
    assert "hunter2" not in repr(settings)


def test_a_password_goes_inside_tls_unless_that_is_turned_off(monkeypatch):
    assert load_settings(URL).security_protocol == "PLAINTEXT"
    monkeypatch.setenv("TREADLE_KAFKA_USERNAME", "a")
    monkeypatch.setenv("TREADLE_KAFKA_PASSWORD", "hunter2")
    assert load_settings(URL).security_protocol == "SASL_SSL"
    monkeypatch.setenv("TREADLE_KAFKA_TLS", "false")
    assert load_settings(URL).security_protocol == "SASL_PLAINTEXT"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('pasword = "hunter2"', "kafka.toml: pasword: not a Kafka setting; did you mean password?"),
        ("password = hunter2", r"kafka.toml: .*line 1"),
        ('password = "hunter2"', "username and password .* go together"),
        ('sasl_mechanism = "hunter2"', "expected one of SCRAM-SHA-512"),
        ('partitions = "hunter2"', "partitions"),
        ('password_file = "hunter2"', "password_file: cannot read the file"),
        ('ca_file = "hunter2"', "cannot load ca_file"),
        ('key_file = "hunter2"', "key_file needs cert_file"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not(tmp_path, monkeypatch, text, message):
    (tmp_path / "kafka.toml").write_text(text)
    monkeypatch.setenv("TREADLE_KAFKA_CONFIG", str(tmp_path / "kafka.toml"))
    with pytest.raises(BusError, match=message) as refused:
        load_settings(URL)
    assert "hunter2" not in str(refused.value)
