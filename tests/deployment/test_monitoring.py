import json
import math
import re
import subprocess

import pytest
import yaml

from tests.manual import MANUAL, ROOT, example
from tests.programs import program
from tests.stack import Stack, eventually, free_port
from tests.web.visitor import file

ALERTS = ROOT / "docker/prometheus/alerts.yml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
PANELS = json.loads((ROOT / "docker/grafana/hdanet.json").read_text())["panels"]


def failed_and_succeeded(failed, succeeded):
    return {
        'hdanet_jobs_total{status="failed", scale="4"}': failed,
        'hdanet_jobs_total{status="succeeded", scale="2"}': succeeded,
    }


def answers(route, status, values):
    return {f'hdanet_http_requests_total{{route="{route}", status="{status}"}}': values}


# Twenty minutes of samples, a minute apart, and the alerts that must then be firing.
STORIES = [
    ({"up": "1x20", "hdanet_redis_up": "1x20", "hdanet_workers": "1x20", "hdanet_queue_oldest_seconds": "9x20"}, None),
    ({"up": "1x10 0x10"}, "HDANetGatewayDown"),
    ({"hdanet_redis_up": "1x10 0x10"}, "HDANetRedisDown"),
    ({"hdanet_workers": "1x10 0x10"}, "HDANetNoWorker"),
    ({"hdanet_workers": "1x18 0x2"}, None),
    ({"hdanet_queue_oldest_seconds": "0+60x20"}, "HDANetQueueSlow"),
    (failed_and_succeeded("0+1x20", "0+4x20"), "HDANetJobsFailing"),
    (failed_and_succeeded("0+1x20", "0+40x20"), None),
    (failed_and_succeeded("0x9 3x11", "0x20"), None),
    ({'hdanet_retries_total{reason="crash"}': "0x15 3x5"}, "HDANetWorkersCrashing"),
    ({'hdanet_retries_total{reason="crash"}': "0x15 2x5", 'hdanet_retries_total{reason="drain"}': "0+5x20"}, None),
    ({'hdanet_free_disk_bytes{part="worker"}': "9e9x10 1e9x10"}, "HDANetDiskLow"),
    ({'hdanet_free_disk_bytes{part="worker"}': "9e9x18 1e9x2"}, None),
    (answers("/v1/upscale", 429, "0+1x20"), "HDANetRefusingJobs"),
    (answers("/v1/upscale", 503, "0+1x20") | answers("/v1/upscale", 202, "0+9x20"), "HDANetServerErrors"),
    (answers("/readyz", 503, "0+9x20") | answers("/v1/upscale", 202, "0+9x20"), None),
]


def promtool(*arguments):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_fires_in_its_own_trouble_alone_however_many_gateways_report(tmp_path):
    def reported_by(gateway, series):
        name, _, labels = series.partition("{")
        return f'{name}{{job="hdanet", instance="{gateway}", {labels or "}"}'

    firing = 'group by (alertname) (ALERTS{alertstate="firing"})'
    tests = [
        {
            "name": str(samples),
            "interval": "1m",
            "input_series": [
                {"series": reported_by(gateway, series), "values": values}
                for series, values in samples.items()
                for gateway in "ab"
            ],
            "promql_expr_test": [
                {
                    "expr": firing,
                    "eval_time": "20m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
                }
            ],
        }
        for samples, alert in STORIES
    ]
    (tmp_path / "stories.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("test", "rules", tmp_path / "stories.yml")
    assert {alert for _, alert in STORIES if alert} == RULES.keys() == set(re.findall(r"`(HDANet\w+)`", MANUAL))


def test_every_panel_reads_the_provisioned_source():
    source = yaml.safe_load((ROOT / "docker/grafana/datasource.yml").read_text())["datasources"][0]
    assert {panel["datasource"]["uid"] for panel in PANELS} == {source["uid"]}


def test_a_real_prometheus_scrapes_gateways_with_keys_and_answers_every_query(compose, tmp_path):
    binary, project = program("prometheus"), compose(example("dotenv", "METRICS_KEY"), COMPOSE_PROFILES="monitoring")
    given = project["services"]["gateway"]["environment"]
    folder = tmp_path / "docker/prometheus"
    (mount,) = project["services"]["prometheus"]["configs"]
    key_file = folder / mount["target"].removeprefix("/etc/prometheus/")
    key_file.write_text(placeholder := project["configs"][mount["source"]]["content"])
    assert placeholder == "KEY_FOR_PROMETHEUS"
    promtool("check", "config", folder / "prometheus.yml")

    with Stack(tmp_path, private_metrics=given["HDANET_PRIVATE_METRICS"]) as stack:
        stack.add_redis()
        commands = re.findall("exec gateway hdanet (.*)", example("sh", "keys add"))
        user, scraper = (stack.hdanet(*command.split()).stdout.strip() for command in commands)
        key_file.write_text(scraper)
        worker = stack.add_worker(wait=False)
        stack.add_gateway(), stack.add_gateway()
        worker.wait_for(lambda: stack.client.get("/readyz").is_success)
        assert stack.client.get("/metrics").status_code == 401
        config = yaml.safe_load((folder / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["scrape_configs"][0]["static_configs"][0]["targets"] = [f"127.0.0.1:{g.port}" for g in stack.gateways]
        (folder / "prometheus.yml").write_text(json.dumps(config))
        port = free_port()
        flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/tsdb"]
        prometheus = stack.run("prometheus", [binary, *flags, f"--web.listen-address=127.0.0.1:{port}"], port)
        prometheus.wait_for(lambda: stack.client.get(f"{prometheus.url}/-/ready").is_success)

        def ask(query):
            query = re.sub(r"\$__(rate_interval|range)", "5m", query)
            answer = stack.client.get(f"{prometheus.url}/api/v1/query", params={"query": query}).json()
            assert answer["status"] == "success", (query, answer)
            return [float(series["value"][1]) for series in answer["data"]["result"]]

        eventually(lambda: ask("sum(up)") == [2])
        for count in (1, 2):  # A rate needs two different samples, also of the series that the first request makes.
            headers = {"X-API-Key": user, "Accept": "image/*"}
            stack.client.post("/v1/upscale", content=file()["buffer"], headers=headers).raise_for_status()
            eventually(lambda count=count: ask('sum(hdanet_jobs_total{status="succeeded"})') == [2 * count])
            eventually(lambda count=count: ask('sum(hdanet_http_requests_total{route="/v1/upscale"})') == [count])

        values = {}
        for panel in PANELS:
            for target in panel["targets"]:
                found = values.setdefault((panel["title"], target["refId"]), ask(target["expr"]))
                assert bool(found) != (panel["title"] == "Alerts"), target
                assert all(map(math.isfinite, found)), target
        assert values["Workers", "A"] == [1]
        assert ask('max(hdanet_key_jobs_total{key="ann", status="succeeded"})') == [2]
        assert values["Throughput", "A"][0] > 0
        assert max(values["Jobs", "A"]) * 5 == pytest.approx(2, abs=0.95)  # Summed over both gateways, it would be 4.

        # A rule about a series that the service does not have would be silent for ever.
        for rule in RULES.values():
            assert ask(rule["expr"]) == []
            for name, labels in re.findall(r"(hdanet_\w+|up)(\{.*?\})?", rule["expr"]):
                assert ask(name + re.sub(r'status=~?"[45].."', "", labels)), (name, labels)
        rules = stack.client.get(f"{prometheus.url}/api/v1/rules").json()["data"]["groups"][0]["rules"]
        assert {rule["name"]: rule["health"] for rule in rules} == dict.fromkeys(RULES, "ok")
