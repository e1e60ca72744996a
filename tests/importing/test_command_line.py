import pytest

from provisioner.importing.command_line import import_text
from tests.support.fake_gcloud import install, recorded

CREATE = "gcloud container clusters create app --zone=us-east1-b"
POOL = "container node-pools create gpu"


@pytest.fixture(autouse=True)
def called(monkeypatch):
    return install(monkeypatch, recorded())


@pytest.mark.parametrize(
    "text",
    [
        f"OP=$(gcloud {POOL} --async)",
        f"export OP=`gcloud {POOL}`",
        f"gcloud {POOL} --node-version $(gcloud container clusters describe app)",
        f'gcloud {POOL} --node-version="$(gcloud container clusters describe app | head -1)"',
        "gcloud container node-pools create list",
        f'[ -n "$(gcloud {POOL})" ] || exit',
        f"while read line; do :; done < <(gcloud {POOL})",
        f"a | b | gcloud container clusters list\ngcloud {POOL} > log",
        f"$GCLOUD {POOL}",
        'gc() { "$BIN" container "$@"; }; gc node-pools create gpu',
        f"bash -c 'gcloud {POOL}'",
        f"ADD=(gcloud {POOL}); " + '"${ADD[@]}"',
        f"sh <<'END'\n$GCLOUD {POOL}\nEND",
        "echo gpu | xargs gcloud container node-pools create",
    ],
)
def test_a_pools_create_is_named_wherever_it_stands(text):
    (named,) = import_text(f"{CREATE}\n{text}").not_carried
    assert "node-pools create" in named


@pytest.mark.parametrize(
    "line",
    ["export $(cat .env)", 'export "$(cat .env | xargs)"', "declare -x $LIST", "declare -n A=B"],
)
def test_a_command_that_may_set_any_variable_is_named(line):
    (named,) = import_text(f"{line}\n{CREATE} ${{FLAGS:-}}").not_carried
    assert named.startswith(line[:10])


def test_what_only_reads_or_is_a_comment_is_passed_over():
    text = f"""
        # Later: gcloud {POOL}
        command -v gcloud
        export NUMBER=$(gcloud projects describe ci) PATH="$NO_FOLDER:$PATH"
        {CREATE}
        gcloud container node-pools list --cluster app
    """
    assert import_text(text).not_carried == ()


def test_a_create_whose_output_is_kept_is_imported(called):
    assert import_text(f"R=us; OP=$({CREATE} --tags=$R-$R-a --async)").not_carried == ()
    assert called()["arguments"][-2:] == ["--tags=us-us-a", "--async"]
