"""The real command, with a browser, Prometheus, a fuzzer, and the manual's own lines."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from tests.contracts.test_docs import COMMAND, assert_prints
from tests.serving.shop import LATER, PAST, card, replay

pytestmark = pytest.mark.slow
BIN = Path(sys.executable).parent


@pytest.fixture
def shop(server, tmp_path):
    card(2).save(tmp_path / "card.json")
    PAST.to_csv(tmp_path / "past.csv", index=False)
    options = "--store", "s.db", "--past", "past.csv", "--allow-host", "shop.example:8443"
    process, client = server("card.json", *options, STREAMRULES_TOKEN="s3cret\n")
    client.headers["authorization"] = "Bearer s3cret"
    replay(client, LATER[:2500].assign(channel="<i>web</i>"))
    return process, client


def test_the_page_and_any_request_at_all(shop, page, tmp_path):
    process, client = shop
    assert client.get("/status", headers={"host": "shop.example:8443"}).status_code == 200
    page.set_viewport_size({"width": 360, "height": 800})
    page.goto(str(client.base_url).replace("//", "//owner:s3cret@"))
    assert page.inner_text("#state") == "Needs attention"
    assert "where amount is up to" in page.inner_text(".warning")  # Two lines are too few.
    assert "the chance of back = yes" in page.inner_text(".facts")
    card().save(tmp_path / "new.json")
    page.get_by_label("The card's file").set_input_files(tmp_path / "new.json")
    page.get_by_label("Its name").fill("<u>Größer</u>")
    page.get_by_role("button", name="Upload").click()
    page.wait_for_selector("h1:has-text('<u>Größer</u>')")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("link", name="Back to the service's page").click()
    assert "with a 95% interval of" in page.inner_text(".version")
    for button, approved in (("Approve", card()), ("Go back to it", card(2))):
        page.get_by_label("Why").fill("<b>agreed</b>")
        page.get_by_role("button", name=button).click()
        page.wait_for_selector(f".facts:has-text('{approved.fingerprint}')")
    page.get_by_label("The decision's id").fill(LATER.id.iloc[7])
    page.get_by_role("button", name="Look up").click()
    assert "channel = <i>web</i>" in page.inner_text(".account")
    assert page.inner_text("body").count("<b>agreed</b>") == 2
    replay(client, LATER[2500:2800].assign(amount=None))
    page.reload()
    page.get_by_label("What you found").first.fill("a new till")
    page.get_by_role("button", name="Acknowledge").first.click()
    page.wait_for_selector(".finding.unchecked:has-text('a new till')")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    checks = "not_a_server_error,response_schema_conformance,status_code_conformance"
    settings = ["-H", "Authorization: Bearer s3cret", "-c", checks, "-n", "25", "--seed", "1"]
    settings += ["--phases", "examples,fuzzing"]  # The other two take minutes.
    settings += ["--request-timeout", "90"]  # A report takes seconds, and more on a busy machine.
    command = [BIN / "schemathesis", "run", f"{client.base_url}/openapi.json", *settings]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]

    stalled = [socket.create_connection(("127.0.0.1", client.base_url.port)) for _ in range(20)]
    head = "POST /predict HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer s3cret\r\n"
    for connection in stalled:
        connection.sendall(
            f"{head}Content-Type: application/json\r\nContent-Length: 9\r\n\r\n{{".encode()
        )
    client.get("/healthz")
    process.send_signal(signal.SIGTERM)
    assert "Traceback" not in process.stderr.read()
    assert sorted(path.name for path in tmp_path.glob("s.db*")) == ["s.db"]
    for connection in stalled:
        connection.close()


@pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus")
def test_prometheus_scrapes_it_as_the_manual_says(shop, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/alerts.md").read_text()
    settings = re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]
    settings = settings.replace("localhost:8000", f"127.0.0.1:{shop[1].base_url.port}")
    (tmp_path / "p.yml").write_text(f"global: {{scrape_interval: 1s}}\n{settings}")
    (tmp_path / "prometheus.token").write_text("s3cret\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [
        "prometheus",
        "--config.file=p.yml",
        f"--web.listen-address={address}",
        "--storage.tsdb.path=data",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        samples, url = [], f"http://{address}/api/v1/query?query=streamrules_asked_total"
        for _ in range(120):
            time.sleep(0.5)
            try:
                if (
                    samples := httpx.get(url, trust_env=False)
                    .raise_for_status()
                    .json()["data"]["result"]
                ):
                    break
            except httpx.HTTPError:
                continue
        process.kill()
    assert [sample["value"][1] for sample in samples] == ["2500"]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_tutorial_from_an_export_to_an_auditor_s_answer(server, tmp_path):
    """Its `shell` blocks need the service, so the test of the manual leaves them to this one."""
    text = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
    environment, address = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}, None
    for block in re.findall(
        r"^```(?:console|shell-session)\n(.*?)```", text, re.DOTALL | re.MULTILINE
    ):
        for command, expected in COMMAND.findall(block):
            if command.startswith("streamrules serve"):
                _, client = server(*command.replace("\\", "").split()[2:])
                address = f"127.0.0.1:{client.base_url.port}"
                continue
            command = command.replace("localhost:8000", str(address)).replace(
                "curl ", "curl --noproxy '*' "
            )
            command = command.replace(
                " --json ", " -H 'Content-Type: application/json' --data-binary "
            )
            done = subprocess.run(
                command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{command}\n{done.stderr}"
            assert_prints(expected, done.stdout)
    assert address
