"""docs/deployment.md as written, except for ports and directories."""

import re
import secrets
import shutil
import socket
import ssl
import subprocess
import zipfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
from playwright.sync_api import expect

from forgetlab.core.config import load_config
from forgetlab.services.participants import load_participants
from forgetlab.services.sharing import share_study
from tests.support.factories import create_test_study, simulate_participant
from tests.support.participant_page import ParticipantPage
from tests.support.server import AppServer, find_free_port, wait_until

DEPLOYMENT_DOC = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text()
HOST, RECRUITER_ID = "lab.example.org", "5f3c9a7e1b2d4c6f8a0e1d2c"
LOW_ENROLLMENT_LIMIT_SCRIPT = """
if __name__ == "__main__":
    from forgetlab import cli
    from forgetlab.services import handshake
    assert handshake.MAX_ENROLLMENTS_PER_ADDRESS > 3
    handshake.MAX_ENROLLMENTS_PER_ADDRESS = 3
    cli.main()
"""


def get_code_block(language):
    return re.search(rf"```{language}\n(.*?)```", DEPLOYMENT_DOC, re.DOTALL)[1]


@contextmanager
def run_nginx(directory, port, app_port):
    program = shutil.which("nginx")
    if not (program and shutil.which("openssl")):
        pytest.skip("needs nginx and openssl on the PATH")
    request = f"req -x509 -newkey rsa:2048 -nodes -keyout privkey.pem -out fullchain.pem -subj /CN={HOST}"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split()], cwd=directory, check=True, capture_output=True)
    site = re.sub("/etc/ssl/forgetlab|/var/log/nginx", str(directory), get_code_block("nginx"))
    site = site.replace(":8501", f":{app_port}").replace("listen 443", f"listen 127.0.0.1:{port}")
    temp_paths = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = directory / "nginx.conf"
    config.write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ access_log main.log; {temp_paths}\n{site} }}"
    )

    def is_listening():
        assert process.poll() is None, (directory / "error.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-p", directory, "-e", directory / "error.log", "-c", config]) as process:
        try:
            wait_until(is_listening)
            yield
        finally:
            process.kill()


@pytest.fixture
def open_url(chromium, chromium_path):
    """Open pages in a browser that resolves only HOST. A request to another host or a CSP violation fails the test."""
    rules = f"--host-resolver-rules=MAP {HOST} 127.0.0.1, MAP * ~NOTFOUND"
    browser = chromium.browser_type.launch(executable_path=chromium_path, args=[rules, "--no-proxy-server"])
    requested_urls, errors = [], []

    def open_page(url):
        context = browser.new_context(ignore_https_errors=True)
        context.on("request", lambda request: requested_urls.append(request.url))
        context.on("weberror", lambda error: errors.append(error.error))
        context.expose_function("violated", lambda directive: errors.append(directive))
        context.add_init_script("addEventListener('securitypolicyviolation', (e) => violated(e.violatedDirective))")
        page = context.new_page()
        page.on("websocket", lambda stream: requested_urls.append(stream.url))
        page.goto(url, timeout=60_000)  # The public charts wait for a new process of low priority.
        return page

    yield open_page
    browser.close()
    assert [url for url in requested_urls if urlsplit(url).hostname not in (HOST, None)] == errors == []


def sign_in_and_participate(open_url, server):
    """Return the researcher's page and the participant's."""
    page = open_url(re.search(r"\S+token=\S+", server.log.read_text())[0])
    page.get_by_role("heading", name="Benchmark", level=1).wait_for(timeout=60_000)
    page.get_by_test_id("stSidebarNav").get_by_role("link", name="Studies").click()
    link = load_config().build_participant_link("pilot")
    expect(page.get_by_text(link, exact=True).first).to_be_visible(timeout=60_000)
    assert "token" not in page.url
    participant = ParticipantPage(open_url(f"{link}?id={RECRUITER_ID}")).answer_probes()
    participant.expect_completion()
    assert load_participants("pilot", ids=True).query("complete")["recruiter_id"].dropna().tolist() == [RECRUITER_ID]
    return page, participant.page


def check_results_pages(open_url, page):
    for _ in range(4):
        simulate_participant()
    page.goto(f"{load_config().get_base_url()}/compare")
    expect(page.get_by_test_id("stVegaLiteChart").first).to_contain_text("People (n = 5)", timeout=60_000)
    with page.expect_download() as download:
        page.get_by_role("link", name="Everything").click()
    assert "responses.csv" in zipfile.ZipFile(download.value.path()).namelist()
    assert page.evaluate("document.querySelector('link[rel~=icon]').href").startswith("data:")
    assert open_url(share_study("pilot")).get_by_role("img").first.evaluate("image => image.naturalWidth") > 500


def test_app_works_behind_nginx_with_tls_and_base_path(open_url, tmp_path, monkeypatch):
    port, systemd_unit = find_free_port(), get_code_block("ini")
    public_url = re.search("FORGETLAB_PUBLIC_URL=(.*)", systemd_unit)[1]
    monkeypatch.setenv("FORGETLAB_PUBLIC_URL", public_url.replace(HOST, f"{HOST}:{port}"))
    (tmp_path / "limited.py").write_text(LOW_ENROLLMENT_LIMIT_SCRIPT)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    create_test_study()
    server = AppServer(
        tmp_path / "server.log", "limited", *re.search("ExecStart=\\S+ (.*) 8501", systemd_unit)[1].split()
    )
    link = f"https://127.0.0.1:{port}{urlsplit(public_url).path}/take/pilot"

    def post_enrollment(address):
        """Enroll from the loopback `address`, with a random X-Forwarded-For header that nginx must replace."""
        ssl_context = ssl.create_default_context(cafile=tmp_path / "fullchain.pem")
        with httpx2.Client(transport=httpx2.HTTPTransport(verify=ssl_context, local_address=address)) as client:
            message = {"key": secrets.token_hex(16), "tab": "a" * 32, "begin": True}
            return client.post(
                f"{link}/open?id={RECRUITER_ID}",
                json=message | {"device": {"width": 1, "height": 1, "touch": False}},
                headers={"X-Forwarded-For": f"127.1.{secrets.randbelow(250)}.{secrets.randbelow(250)}"},
            )

    with run_nginx(tmp_path, port, server.port):
        with server:
            page, _ = sign_in_and_participate(open_url, server)
            check_results_pages(open_url, page)
            (cookie,) = (cookie for cookie in page.context.cookies() if cookie["name"].startswith("forgetlab"))
            assert (cookie["secure"], cookie["httpOnly"], cookie["path"]) == (True, True, "/memory")
            expect(open_url(load_config().get_base_url()).get_by_role("heading")).to_have_text("Sign in to forgetlab")
            refusals = [post_enrollment("127.0.0.2").json().get("refusal") for _ in range(4)]
            assert refusals == [None, None, None, "crowded"]
            assert "session" in post_enrollment("127.0.0.3").json()
        assert post_enrollment("127.0.0.3").status_code == 502
        wait_until(lambda: " 502 " in (tmp_path / "forgetlab.log").read_text())
    logs = "".join(file.read_text() for file in tmp_path.glob("*.log") if file != server.log)
    assert "/memory/take/pilot/records 200" in logs and RECRUITER_ID not in server.log.read_text()
    share_key = share_study("pilot").partition("=")[2]
    for secret in (load_config().get_sign_in_token(), RECRUITER_ID, share_key, "127.0.0.2"):
        assert secret not in logs


def test_app_works_over_plain_http_in_classroom_setup(open_url, tmp_path, monkeypatch):
    public_url, arguments = re.search(r"FORGETLAB_PUBLIC_URL=(\S+) (.*)", get_code_block("sh")).groups()
    server = AppServer(tmp_path / "server.log", *arguments.split(), "--port")
    monkeypatch.setenv("FORGETLAB_PUBLIC_URL", public_url.replace(urlsplit(public_url).netloc, f"{HOST}:{server.port}"))
    create_test_study()
    with server:
        pages = sign_in_and_participate(open_url, server)
        assert [page.evaluate("isSecureContext") for page in pages] == [False, False]
