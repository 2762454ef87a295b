"""The viewer's server, on loopback, answers only its own pages."""

import mujoco
import pytest
import viser
from websockets import Headers, InvalidStatus
from websockets.sync.client import connect

from render.tools import own_pages, stage


def test_another_sites_page_is_refused():
    model = mujoco.MjModel.from_xml_string("<mujoco/>")
    server = stage.open_page("127.0.0.1", 18470, model, mujoco.MjData(model))
    address = f"127.0.0.1:{server.get_port()}"
    options = {"subprotocols": [f"viser-v{viser.__version__}"], "max_size": None, "proxy": None}
    try:
        with connect(f"ws://{address}", origin=f"http://{address}", **options) as page:
            assert page.recv(30)
        for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
            with pytest.raises(InvalidStatus, match="403"):
                connect(f"ws://{address}", origin=origin, **options)
    finally:
        server.stop()


@pytest.mark.parametrize(("address", "is_own"), [("localhost:9", True), ("[::1]:9", True), ("other.example:9", False)])
def test_a_name_that_another_site_points_here_is_refused(address, is_own):
    assert own_pages._is_own(Headers(Host=address, Origin=f"http://{address}"), "127.0.0.1") == is_own
