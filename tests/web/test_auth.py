import httpx2
import psutil
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.server import AppServer

PRIVATE_PATHS = [
    "/",
    "/compare",
    "/media/x.csv",
    "/download/x",
    "/_stcore/host-config",
    "/_stcore/metrics",
    "/static/x.js",
    "/?token=wrong",
]


@pytest.mark.parametrize("arguments", [(), ("streamlit", "run", "app.py", "--server.port")], ids=["serve", "streamlit"])
def test_only_participant_routes_are_accessible_without_token(tmp_path, arguments):
    with AppServer(tmp_path / "log", *arguments) as server, httpx2.Client(base_url=server.url) as client:
        stream_url = f"ws://127.0.0.1:{server.port}/_stcore/stream"
        with pytest.raises(InvalidStatus, match="403"):
            connect(stream_url)
        assert {client.get(path).status_code for path in PRIVATE_PATHS} == {401}
        assert client.put("/_stcore/upload_file/a/b", files={"file": b"x"}).status_code == 401
        assert client.get("/take/anything").status_code == client.get("/_stcore/health").status_code == 200
        for path in ("/take/a/b/c", "/take/%2e%2e/compare", "/take/_/%2e%2e"):
            assert "streamlit" not in client.get(path).text.lower()
        connections = psutil.Process(server.process.pid).net_connections()
        assert {connection.laddr.ip for connection in connections if connection.status == "LISTEN"} == {"127.0.0.1"}

        assert server.signed_in() in server.log.read_text()
        redirect = client.get(server.signed_in("compare"))
        assert redirect.headers["location"] == "/compare" and "HttpOnly" in redirect.headers["set-cookie"]
        assert client.get("/compare").status_code == 200
        expected_locations = {
            "/": "./benchmark",
            "/?study=a": "./studies?study=a",
            "/fits?study=a&by=b&by=c": "./compare?study=a&by=b&by=c&view=fits",
            "/drift": "./compare?view=drift",
        }
        assert {path: client.get(path).headers["location"] for path in expected_locations} == expected_locations
        cookie = {"Cookie": redirect.headers["set-cookie"].partition(";")[0]}
        with connect(stream_url, additional_headers=cookie, origin=server.url) as socket:
            assert socket.response.status_code == 101
        with pytest.raises(InvalidStatus, match="403"):
            connect(stream_url, additional_headers=cookie, origin="http://127.0.0.1:1")
