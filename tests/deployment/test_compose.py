import re
from pathlib import Path

import pytest

from hdanet.settings import EngineSettings, Limits
from hdanet_service.settings import GatewaySettings
from hdanet_worker.settings import WorkerSettings
from tests.manual import DOCKERFILE, MANUAL, ROOT, example


def load(settings, service, monkeypatch):
    with monkeypatch.context() as patch:
        for name, value in service["environment"].items():
            patch.setenv(name, value)
        return settings.load()


def test_as_it_stands_it_needs_no_gpu_and_publishes_only_the_gateway(compose, monkeypatch):
    services = compose()["services"]
    assert {name: len(service.get("ports", [])) for name, service in services.items()} == {
        "redis": 0,
        "gateway": 1,
        "worker": 0,
    }
    assert not {"deploy", "container_name"} & services["worker"].keys()
    assert load(GatewaySettings, services["gateway"], monkeypatch).allow_anonymous


def test_every_service_is_confined_pinned_and_on_loopback(compose):
    project = compose(COMPOSE_PROFILES="monitoring")
    assert len(project["services"]) == 5
    for service in project["services"].values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert service["cap_drop"] == ["ALL"]
        if "build" in service:
            assert f" AS {service['build']['target']}\n" in DOCKERFILE
        else:
            assert re.search(r":v?\d+\.\d+\.\d+", service["image"])
            assert service["healthcheck"]["test"]
        for volume in service["volumes"]:
            assert volume["type"] == "volume" or (volume["read_only"] and Path(volume["source"]).is_file())
    assert all(project["networks"][name]["internal"] for name in project["services"]["redis"]["networks"])
    grafana = project["services"]["grafana"]["environment"]
    assert grafana["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert grafana["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"


@pytest.mark.parametrize("given", [{"dotenv": "HDANET_API_KEYS='a$b,c'"}, {"HDANET_API_KEYS": "a$b,c"}])
def test_keys_reach_the_gateway_alone_from_the_file_or_the_shell(compose, given):
    services = compose(**given)["services"]
    assert services["gateway"]["environment"]["HDANET_API_KEYS"] == "a$$b,c"  # `config` writes $ as $$.
    assert services["worker"]["environment"]["HDANET_API_KEYS"] == ""


@pytest.mark.parametrize(("dotenv", "drain", "grace"), [(None, None, "35s"), ("HDANET_DRAIN_SECONDS=90", 90, "1m40s")])
def test_a_worker_is_given_longer_than_its_drain(compose, monkeypatch, dotenv, drain, grace):
    worker = compose(dotenv)["services"]["worker"]
    assert load(WorkerSettings, worker, monkeypatch).drain_seconds == (drain or WorkerSettings().drain_seconds)
    assert worker["stop_grace_period"] == grace


def test_the_env_file_can_forbid_strangers_and_choose_a_gpu_but_not_leave_the_volume(compose):
    lines = "HDANET_ALLOW_ANONYMOUS=false\nHDANET_DEVICE=cuda:1\nHDANET_DATA_DIR=/srv\n" + example("dotenv", "nvidia")
    gateway, worker = (compose(lines)["services"][name]["environment"] for name in ("gateway", "worker"))
    assert (gateway["HDANET_ALLOW_ANONYMOUS"], worker["HDANET_DEVICE"]) == ("false", "cuda:1")
    assert gateway["HDANET_DATA_DIR"] == worker["HDANET_DATA_DIR"] == "/data"


def test_the_compile_caches_lie_on_a_volume(compose):
    volumes = {volume["target"] for volume in compose()["services"]["worker"]["volumes"]}
    caches = dict(re.findall(r"(\w+)_CACHE_DIR=(/\w+)/", DOCKERFILE))
    assert caches.keys() == {"NUMBA", "TORCHINDUCTOR", "TRITON"}
    assert set(caches.values()) <= volumes


def test_the_nvidia_addition_gives_each_gpu_a_cuda_worker(compose, tmp_path, monkeypatch):
    line = "TORCH_BACKEND=cpu\n" + example("dotenv", "nvidia")
    plain, worker = (compose(dotenv)["services"]["worker"] for dotenv in ("TORCH_BACKEND=cpu", line))
    assert plain["build"]["args"] == {"TORCH_BACKEND": "cpu", "WORKER_EXTRA": ""}
    assert worker["build"]["args"] == {"TORCH_BACKEND": "", "WORKER_EXTRA": ""}
    older = compose(line + "\nTORCH_CUDA_BACKEND=cu126")["services"]["worker"]
    assert older["build"]["args"]["TORCH_BACKEND"] == "cu126"
    assert f" AS {worker['build']['target']}\n" in DOCKERFILE
    assert load(EngineSettings, worker, monkeypatch).device == "cuda"
    assert worker["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]

    (tmp_path / "docker-compose.gpus.yml").write_text(example("yaml", "cuda:1"))
    second = compose(line.strip() + ":docker-compose.gpus.yml")["services"]["worker-1"]
    assert load(EngineSettings, second, monkeypatch).device == "cuda:1"
    assert {key for key in worker if worker[key] != second[key]} == {"image", "environment"}


def test_the_example_for_ones_own_checkpoints_mounts_them(compose, monkeypatch, tmp_path):
    (tmp_path / "docker-compose.override.yml").write_text(example("yaml", "WEIGHTS_DIR"))
    worker = compose()["services"]["worker"]
    mounts = {volume["target"]: volume["source"] for volume in worker["volumes"]}
    settings = load(EngineSettings, worker, monkeypatch)
    assert mounts.pop(str(settings.weights_dir)) == str(tmp_path / "tuned")
    assert mounts.pop(str(settings.models_dir)) == str(tmp_path / "my-models")
    assert mounts.keys() == {"/data", "/cache"}


def test_the_example_for_several_hosts_reaches_both_roles(compose, monkeypatch):
    services = compose(example("dotenv", "s3://"))["services"]
    for name, kind in (("gateway", GatewaySettings), ("worker", WorkerSettings)):
        settings = load(kind, services[name], monkeypatch)
        assert settings.store_url == "s3://pictures/hdanet"
        assert settings.redis_url.get_secret_value().startswith("rediss://")
        assert services[name]["environment"]["AWS_REGION"] == "eu-west-1"


def test_every_setting_that_is_named_exists():
    text = MANUAL + DOCKERFILE + "".join(path.read_text() for path in ROOT.glob("docker-compose*.yml"))
    known = {name for kind in (GatewaySettings, WorkerSettings, EngineSettings, Limits) for name in kind.model_fields}
    assert {name.lower() for name in re.findall(r"HDANET_([A-Z_]+)", text)} <= known
