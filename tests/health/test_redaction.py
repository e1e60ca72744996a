import pytest

from provisioner.health import redact
from provisioner.health.redaction import literals_of, one_line, scrub


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("Authorization: Bearer abc.def-123", "Authorization: Bearer [redacted]"),
        ("authorization: Basic dXNlcjpwdw==", "authorization: Basic [redacted]"),
        ("got eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln!", "got [redacted]!"),
        ("using ya29.not-a-real-one", "using [redacted]"),
        ("dial postgres://app:hunter2@db/shop", "dial postgres://app:[redacted]@db/shop"),
        ("DB_PASSWORD=hunter2 retries=3", "DB_PASSWORD=[redacted] retries=3"),
        ('{"api_key": "two words", "a": 1}', '{"api_key": [redacted], "a": 1}'),
        ("password: hunter2\nport: 80", "password: [redacted]\nport: 80"),
        ("key:\n-----BEGIN EC PRIVATE KEY-----\nAAAA\nBBBB", "key:\n[redacted]"),
        ("\x1b[1;31mred\x1b[0m\r\x1b]0;title\x07\x9b2J\u202e", "red"),
    ],
)
def test_credentials_and_controls_are_removed(text, scrubbed):
    assert scrub(text) == scrubbed


@pytest.mark.parametrize(
    "text",
    [
        'secret "db" not found',
        "failed to fetch token: no route to host",
        "invalid bearer token",
        "GET https://10.0.0.1:443/api: timeout",
    ],
)
def test_explanations_that_only_mention_secrets_are_kept(text):
    assert scrub(text) == text


def test_a_pods_literals_are_masked_without_wrecking_the_text():
    env = {"DEBUG": "1", "NAME": "main", "SHORT": "abcd", "LONG": "abcd-efgh", "PEM": "up-1\nup-2"}
    container = {
        "name": "main",
        "env": [{"name": name, "value": value} for name, value in env.items()],
        "args": ["--db-password", "opensesame", "--port=8080"],
    }
    literals = literals_of({"initContainers": [container]})
    assert scrub("main try 1 DEBUG=1 abcd-efgh up-2 opensesame 8080", literals) == (
        "main try 1 [redacted] [redacted] [redacted] [redacted] 8080"
    )


def test_shortening_never_leaves_part_of_a_secret():
    shortened = one_line("dialing\nlong-secret-value now", ["long-secret-value"], 16)
    assert shortened == "dialing...d] now"


def test_a_commands_output_loses_the_values_of_its_secret_variables():
    env = {"GH_TOKEN": "abcd-1", "SIGNING_KEY": "up-1\nup-2", "PGPASSWORD": "hunter2"}
    env |= {"PWD": "/src", "USE_TOKEN": "true", "NO_SECRET": "", "TOKENIZER": "bert"}
    assert redact("abcd-1 up-2 hunter2 /src true bert Bearer abc.def", env) == (
        "[redacted] [redacted] [redacted] /src true bert Bearer [redacted]"
    )
