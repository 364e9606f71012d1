"""What the chart makes of its values."""

import json
import tomllib

import pytest
import yaml

from tests.support.containers import Chart, render
from tests.support.prometheus import DEPLOY, RULES

pytestmark = pytest.mark.slow

BUCKET = {"url": "s3://shop/models"}
CATALOG = 'catalog = "s3://shop/catalog.csv"'


def selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(term["key"]) in term["values"] for term in selector.get("matchExpressions", [])
    )


def test_by_default_no_two_pods_share_a_volume():
    chart = Chart()
    users = [
        name
        for name, pod in chart.pods().items()
        for volume in pod["spec"].get("volumes", [])
        if "persistentVolumeClaim" in volume
    ]
    assert users == ["understudy-model"]
    assert chart.objects("Deployment")["understudy-model"]["spec"]["replicas"] == 1
    assert list(chart.objects("HorizontalPodAutoscaler")) == ["understudy-gateway"]


def test_with_a_bucket_model_servers_scale_and_a_cronjob_trains():
    chart = Chart(models=BUCKET | {"secret": "bucket"})
    containers = chart.containers({"bucket": {"AWS_REGION": "eu-west-1"}})
    assert not chart.objects("PersistentVolumeClaim")
    assert "understudy-model" in chart.objects("HorizontalPodAutoscaler")
    assert chart.objects("CronJob")["understudy-train"]["spec"]["schedule"] == "30 4 * * *"
    assert containers["train"].env["UNDERSTUDY_OUT"] in containers["model"].command
    assert {name for name, c in containers.items() if "AWS_REGION" in c.env} == {"model", "train"}


def test_pods_are_confined_and_get_no_variables_from_services():
    for pod in Chart().pods().values():
        assert pod["spec"]["enableServiceLinks"] is False
        for container in pod["spec"]["containers"]:
            assert container["securityContext"]["readOnlyRootFilesystem"]
            if container["name"] != "redis":
                assert "/tmp" in [mount["mountPath"] for mount in container["volumeMounts"]]


def test_no_variable_is_expanded_into_a_containers_arguments():
    for container in Chart().containers().values():
        assert not [name for name in container.env if f"$({name})" in " ".join(container.command)]


def test_each_gateway_keeps_its_state_on_a_volume_of_its_own():
    chart = Chart()
    (claim,) = chart.objects("StatefulSet")["understudy-gateway"]["spec"]["volumeClaimTemplates"]
    gateway = chart.containers()["gateway"]
    assert "--state-dir=/state/gateway" in gateway.command
    assert gateway.mounts["/state"] == claim["metadata"]["name"]


def test_each_store_has_its_own_jobs_and_settings():
    common = 'timezone = "Asia/Seoul"\nmin_match = 40\n[model.train]\nquery = "SELECT \'$x\'"\n'
    stores = {"default": "", "Köln": f'timezone = "Europe/Berlin"\n{CATALOG}', "köln": "", "no": ""}
    chart = Chart(settings=common, stores=stores, models=BUCKET)
    files, found = chart.objects("ConfigMap")["understudy"]["data"], []
    for name, job in chart.objects("CronJob").items():
        (container,) = chart.pods()[name]["spec"]["containers"]
        settings = tomllib.loads(files[container["env"][0]["value"].removeprefix("/config/")])
        store = settings.pop("store")
        assert settings == tomllib.loads(common) | tomllib.loads(stores[store])
        assert str(settings["min_match"]) == "40"
        assert job["spec"]["timeZone"] == settings["timezone"]
        found.append((store, container["name"]))
    expected = [(store, job) for store in stores for job in ("refresh", "train")]
    assert sorted(found) == sorted([*expected, ("Köln", "catalog")])


def test_a_team_can_bring_its_own_model_redis_and_service_account():
    chart = Chart(
        settings='[serve]\nmodel_url = "http://ranker:8080/predict"',
        model={"enabled": False},
        redis={"enabled": False},
        jobs={"serviceAccount": {"name": "reader"}},
    )
    accounts = {name: pod["spec"]["serviceAccountName"] for name, pod in chart.pods().items()}
    assert accounts == {"understudy-gateway": "understudy-gateway", "understudy-refresh": "reader"}
    assert list(chart.objects("ServiceAccount")) == ["understudy-gateway"]
    assert "--model-url" not in " ".join(chart.containers()["gateway"].command)


def test_no_scheduled_job_undoes_a_rollback():
    for models in ({}, BUCKET):
        containers = Chart(settings='catalog = "s3://shop/catalog.csv"', models=models).containers()
        for job in ("refresh", "catalog", "train"):
            assert "--keep-rollback" in " ".join(containers[job].command)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"setings": ""}, "setings"),
        ({"settings": "timezone = UTC"}, "not TOML"),
        ({"settings": 'user_key = "k"'}, "ConfigMap"),
        ({"settings": '[report]\nllm_token = "t"'}, "ConfigMap"),
        ({"settings": 'prometheus_token = "t"'}, "ConfigMap"),
        ({"settings": 'orders = ["mysql://u@db/shop?ssl_mode=required&password=p"]'}, "ConfigMap"),
        ({"stores": {"de": 'orders = ["postgresql://u:p@db/shop"]'}}, "ConfigMap"),
        ({"model": {"enabled": False}}, "model_url"),
        ({"models": BUCKET | {"sharedClaim": "models"}}, "not both"),
        ({"tls": {"requireClientCertificate": True}}, "gatewaySecret"),
        ({"networkPolicy": {"clients": []}}, "clients"),  # Kubernetes would then admit everyone.
    ],
)
def test_a_mistake_is_refused(values, message):
    done = render(values)
    assert done.returncode != 0 and message in done.stderr


def test_a_settings_file_from_windows_is_read():
    chart = Chart(settings='\ufefftimezone = "Asia/Seoul"\r\n')
    assert chart.objects("CronJob")["understudy-refresh"]["spec"]["timeZone"] == "Asia/Seoul"


def test_the_monitoring_objects_hold_the_projects_rules_and_dashboard():
    chart = Chart(monitoring={"operator": True, "dashboard": True})
    assert chart.objects("PrometheusRule")["understudy"]["spec"] == yaml.safe_load(
        RULES.read_text()
    )
    shipped = chart.objects("ConfigMap")["understudy-dashboard"]["data"]["understudy.json"]
    original = (DEPLOY / "grafana/dashboards/understudy.json").read_text()
    assert json.loads(shipped) == json.loads(original)


def test_alerts_link_to_the_runbook_where_it_is_served():
    url = "https://wiki.example.com/runbook"
    chart = Chart(monitoring={"operator": True, "runbookUrl": url})
    groups = chart.objects("PrometheusRule")["understudy"]["spec"]["groups"]
    alerts = [rule for group in groups for rule in group["rules"] if "alert" in rule]
    links = [alert["annotations"]["runbook_url"] for alert in alerts]
    assert links and links == [f"{url}#{alert['alert'].lower()}" for alert in alerts]


def test_every_server_is_scraped_once_under_the_job_name_that_the_rules_expect():
    chart = Chart(monitoring={"operator": True})
    monitor = chart.objects("ServiceMonitor")["understudy"]["spec"]
    scraped = [
        service["metadata"]["labels"][monitor["jobLabel"]]
        for service in chart.objects("Service").values()
        if selects(monitor["selector"], service["metadata"]["labels"])
        for port in service["spec"]["ports"]
        if port["name"] == monitor["endpoints"][0]["port"]
    ]
    assert sorted(scraped) == ["understudy-gateway", "understudy-model"]


def test_the_network_lets_every_pod_reach_redis_and_only_gateways_the_model():
    chart = Chart(settings=CATALOG, models=BUCKET, stores={"de": ""})

    def admitted(server):
        rules = chart.objects("NetworkPolicy")[server]["spec"]["ingress"]
        peers = [p["podSelector"] for rule in rules for p in rule["from"] if "podSelector" in p]
        labels = {name: pod["metadata"]["labels"] for name, pod in chart.pods().items()}
        return {name for name in labels for peer in peers if selects(peer, labels[name])}

    assert admitted("understudy-redis") == set(chart.pods()) - {"understudy-redis"}
    assert admitted("understudy-model") == {"understudy-gateway"}
