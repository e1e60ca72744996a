import json

import pytest

from provisioner.errors import Failure, ProvisionError
from provisioner.gke.classification.remedies import advice
from provisioner.spec import Release, Settings, choose_release
from tests.spec.writing import request

CONFIG = {
    "validMasterVersions": [
        *("1.30.9-gke.900", "1.30.10-gke.200", "1.30.10-gke.1000"),
        *("1.9.7-gke.1", "1.31.1-gke.5", "1.31.0-gke.5"),
    ],
    "channels": [
        {"channel": "RAPID", "validVersions": ["1.32.0-gke.1", "1.31.1-gke.5"]},
        {"channel": "STABLE"},
    ],
}


@pytest.mark.parametrize(
    ("keys", "version"),
    [
        ({}, None),
        ({"cluster": {"initialClusterVersion": "1.2"}}, None),
        ({"version": "latest"}, "1.31.1-gke.5"),
        ({"version": "oldest"}, "1.9.7-gke.1"),
        ({"version": "1.30"}, "1.30.10-gke.1000"),
        ({"version": "1.30.9"}, "1.30.9-gke.900"),
        ({"version": "1.30.10-gke.200"}, "1.30.10-gke.200"),
        ({"version": "latest", "release_channel": "none"}, "1.31.1-gke.5"),
        ({"version": "oldest", "release_channel": "rapid"}, "1.31.1-gke.5"),
        (
            {"version": "latest", "cluster": {"releaseChannel": {"channel": "RAPID"}}},
            "1.32.0-gke.1",
        ),
    ],
)
def test_the_newest_match_by_number_is_chosen_within_the_channel(keys, version):
    assert choose_release(Settings(**keys), CONFIG).version == version


@pytest.mark.parametrize(
    ("version", "channel", "offer"),
    [
        ("1.3", None, "GKE has 1.31.1-gke.5, 1.30.10-gke.1000, 1.9.7-gke.1"),
        ("1.31.2", None, "GKE has 1.31.1-gke.5, 1.31.0-gke.5, 1.30.10-gke.1000, 1.9.7-gke.1"),
        ("1.30", "rapid", "the rapid channel has 1.32.0-gke.1, 1.31.1-gke.5"),
        ("latest", "stable", "the stable channel has no versions"),
    ],
)
def test_a_version_not_on_offer_is_an_unsupported_location(version, channel, offer):
    with pytest.raises(ProvisionError) as caught:
        choose_release(Settings(version=version, release_channel=channel), CONFIG)
    assert caught.value.error_class == "unsupported_location"
    assert str(caught.value) == f"version {version} is not on offer here: {offer}"


CHANNELS = {
    "RAPID": ["1.37.0-gke.9", "1.36.2-gke.9", "1.35.5-gke.9"],
    "REGULAR": ["1.36.1-gke.5", "1.35.4-gke.5"],
    "STABLE": ["1.35.2-gke.1", "1.34.8-gke.1"],
    "EXTENDED": ["1.36.1-gke.5", "1.35.4-gke.5", "1.33.9-gke.3"],
}
MIXED = {
    "channels": [{"channel": name, "validVersions": valid} for name, valid in CHANNELS.items()],
    "validMasterVersions": [
        *("1.36.2-gke.9", "1.36.1-gke.5", "1.35.5-gke.9", "1.35.4-gke.5"),
        *("1.35.3-gke.7", "1.35.2-gke.1", "1.34.8-gke.1"),
    ],
}


@pytest.mark.parametrize(
    ("keys", "version", "channel"),
    [
        ({}, None, None),
        ({"version": "latest"}, "1.36.1-gke.5", "REGULAR"),
        ({"version": "oldest"}, "1.35.4-gke.5", "REGULAR"),
        ({"version": "1.35", "autopilot": True}, "1.35.4-gke.5", "REGULAR"),
        ({"version": "1.34"}, "1.34.8-gke.1", "STABLE"),
        ({"version": "1.35", "release_channel": "none"}, "1.35.5-gke.9", "UNSPECIFIED"),
        ({"version": "1.33", "release_channel": "extended"}, "1.33.9-gke.3", "EXTENDED"),
        ({"version": "1.35", "auto_upgrade": False}, "1.35.4-gke.5", None),
        (
            {"version": "1.35", "node_pools": {"name": "a", "auto_repair": False}},
            "1.35.4-gke.5",
            None,
        ),
        (
            {"version": "1.34", "node_pool": {"management": {"autoUpgrade": False}}},
            "1.34.8-gke.1",
            None,
        ),
    ],
)
def test_with_no_channel_given_regular_is_tried_and_then_stable(keys, version, channel):
    settings = Settings(**keys)
    assert choose_release(settings, MIXED) == Release(version, channel)
    sent = request(settings, version=version, channel=channel)
    assert sent.get("releaseChannel") == (channel and {"channel": channel})


@pytest.mark.parametrize(
    ("keys", "channel", "notice"),
    [
        ({"version": "1.36.2"}, "RAPID", "only in the rapid channel, so the cluster joins it"),
        ({"version": "1.36.2", "auto_upgrade": False}, None, "GKE may refuse it with no channel"),
        ({"version": "1.35.3"}, None, "1.35.3-gke.7 is in no release channel"),
    ],
)
def test_a_build_that_gke_lists_outside_regular_and_stable_gets_a_notice(keys, channel, notice):
    release = choose_release(Settings(**keys), MIXED)
    assert release.version.startswith(keys["version"])
    assert release.channel == channel
    assert notice in release.notice


@pytest.mark.parametrize(
    ("keys", "ending"),
    [
        ({"version": "1.37"}, "The rapid channel has it: set `release_channel: rapid`"),
        ({"version": "1.33"}, "extended`, which can raise the cluster's fee sixfold"),
        ({"version": "1.36", "release_channel": "stable"}, "set `release_channel: regular`"),
        ({"version": "1.20"}, "stable channels have 1.36.1-gke.5, 1.35.4-gke.5, 1.34.8-gke.1"),
    ],
)
def test_a_version_of_another_channel_names_the_line_to_add(keys, ending):
    with pytest.raises(ProvisionError) as caught:
        choose_release(Settings(**keys), MIXED)
    assert str(caught.value).endswith(ending)
    hint = advice(Failure(caught.value.error_class, str(caught.value)))
    assert "channel" in hint
    assert "hardware" not in hint


@pytest.fixture(params=["own", "2021-12", "2024-04", "2026-10"])
def config(request):
    if request.param == "own":
        return MIXED
    path = request.getfixturevalue("shared") / f"recordings/gke-serverconfig-{request.param}.json"
    return json.loads(path.read_text())["body"]


def test_every_form_resolves_to_a_build_of_the_channel_that_is_sent(config):
    offers = {entry["channel"]: entry["validVersions"] for entry in config["channels"]}
    in_a_channel = {build for builds in offers.values() for build in builds}
    offers["UNSPECIFIED"] = config["validMasterVersions"]
    forms = {"latest": set(in_a_channel), "oldest": set(in_a_channel)}
    for build in in_a_channel.union(offers["UNSPECIFIED"]):
        for form in (build, build.split("-")[0], build.rsplit(".", 2)[0]):
            forms.setdefault(form, set()).add(build)
    for named in (None, *offers):
        key = "none" if named == "UNSPECIFIED" else named
        for form, builds in forms.items():
            settings = Settings(version=form, release_channel=key)
            try:
                release = choose_release(settings, config)
            except ProvisionError as error:
                searched = offers[named] if named else offers["REGULAR"] + offers["STABLE"]
                assert not builds.intersection(searched)
                names_a_channel = "release_channel:" in str(error)
                assert names_a_channel == bool(builds & in_a_channel)
                continue
            assert release.version in offers[release.channel or "UNSPECIFIED"]
            assert form.isalpha() or release.version in builds
            assert release.channel == named or not named
            assert release.channel or (release.notice and release.version not in in_a_channel)
