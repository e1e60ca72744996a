import pytest

from provisioner.errors import UsageError
from provisioner.importing.command_line import import_text
from tests.support.fake_gcloud import install, recorded

CREATE = "gcloud container clusters create app --zone=us-east1-b"
POOL = "container node-pools create gpu --cluster=app"


@pytest.fixture(autouse=True)
def called(monkeypatch):
    return install(monkeypatch, recorded())


@pytest.mark.parametrize(
    "text",
    [
        f"gcloud {POOL} --node-version $(gcloud container clusters describe app)",
        f'gcloud {POOL} --node-version="$(gcloud container clusters describe app | head -1)"',
        "gcloud container node-pools create without-a-cluster",
        f"for n in 1 2; do gcloud {POOL} --num-nodes=$n; done",
        f"echo gcloud {POOL}",
        f"$GCLOUD {POOL}",
        'gc() { "$BIN" container "$@"; }; gc node-pools create gpu',
        f"bash -c 'gcloud {POOL}'",
        f"ADD=(gcloud {POOL}); " + '"${ADD[@]}"',
        f"sh <<'END'\n$GCLOUD {POOL}\nEND",
        "echo gpu | xargs gcloud container node-pools create",
    ],
)
def test_a_pools_create_that_cannot_be_read_is_named(text):
    (named,) = import_text(f"{CREATE}\n{text}").not_carried
    assert "node-pools create" in named


def pools_of(imported):
    return [[pool["name"] for pool in one["node_pools"]] for one in imported.document["up"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        f"OP=$(gcloud {POOL} --async)",
        f"a | b | gcloud container clusters list\ngcloud {POOL} --zone=us-east1-b > log || exit",
        "gcloud config set container/cluster app; gcloud container node-pools create gpu",
    ],
)
def test_a_pool_joins_its_cluster_wherever_it_stands(text):
    imported = import_text(f"{CREATE}\n{text}")
    assert (pools_of(imported), imported.not_carried, imported.notices) == ([["gpu"]], (), ())


@pytest.mark.slow
def test_a_pool_that_the_script_may_not_create_is_pointed_out():
    imported = import_text(f'{CREATE}\nif [ -n "$GPU" ]; then gcloud {POOL}; fi')
    assert (pools_of(imported), imported.not_carried) == ([["gpu"]], ())
    assert imported.notices == (
        "The script may not always create the pool gpu, but the spec does.",
    )


def test_a_pool_whose_clusters_create_cannot_be_read_is_not_put_on_an_existing_cluster():
    with pytest.raises(UsageError, match="NO_TRACK"):
        import_text(f"gcloud $NO_TRACK container clusters create app; gcloud {POOL}")


def test_a_lone_pool_that_gcloud_refuses_gives_no_spec():
    with pytest.raises(UsageError, match=r"required property \[cluster\]"):
        import_text("gcloud container node-pools create gpu")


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
