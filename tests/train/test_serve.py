"""`mjxsim train serve`, with exports that earlier releases stored."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.request
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from commands import cli, command, serving
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from render.common.errors import UserError
from train import serve
from train.serve import pack, unpack

STORED = Path(__file__).parents[1] / "stored"
OPENPI_CLIENT = """
import sys, numpy as np
from openpi_client import action_chunk_broker, websocket_client_policy
client = websocket_client_policy.WebsocketClientPolicy(sys.argv[1])
assert client.get_server_metadata()["mjxsim"]["task"] == "cartpole" and np.__version__ < "2"
obs = {"side": np.full((48, 48, 3), 7, np.uint8), "proprio": np.array([0.3, -0.2]), "prompt": "Balance."}
print(action_chunk_broker.ActionChunkBroker(client, 1).infer(obs)["actions"][0])
"""


def unpacked(archive, folder):
    zipfile.ZipFile(STORED / f"{archive}.zip").extractall(folder)
    return folder / "export"


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    """It stacks two frames."""
    return unpacked("format-1-interrupted", tmp_path_factory.mktemp("stored"))


@pytest.fixture(scope="module")
def url(cartpole, tmp_path_factory):
    """Of a server that could not import JAX."""
    blocked = tmp_path_factory.mktemp("blocked")
    (blocked / "jax.py").write_text("raise SystemExit('JAX was imported')")
    script = (sys.executable, "-c", "from render.common.commands import main; main()", "train", "serve")
    with serving(cartpole, "--max-mib", "1", program=script, env=os.environ | {"PYTHONPATH": str(blocked)}) as url:
        yield url


def ask(connection, message):
    connection.send(pack(message))
    return unpack(connection.recv())["actions"]


def direct(export, **inputs):
    return onnxruntime.InferenceSession(export / "policy.onnx").run(None, {k: v[None] for k, v in inputs.items()})


def test_each_client_has_its_own_frame_stack(url, cartpole):
    first, second = np.random.default_rng(0).integers(0, 255, (2, 48, 48, 3), np.uint8)
    proprio = np.zeros(2, np.float32)

    def expected(*frames):
        return direct(cartpole, side=np.dstack(frames), proprio=proprio)[0]

    with connect(url) as one, connect(url) as other:
        assert (
            unpack(one.recv()) == unpack(other.recv()) == {"mjxsim": json.loads((cartpole / "policy.json").read_text())}
        )
        assert ask(one, {"side": first, "proprio": proprio}) == expected(first, first)
        assert ask(other, {"side": second, "proprio": [0, 0]}) == expected(second, second)
        assert ask(one, {"side": second, "proprio": proprio}) == expected(first, second) != expected(second, second)
        assert ask(one, {"side": first, "proprio": proprio, "reset": True}) == expected(first, first)
        assert ask(one, {"side": np.dstack([second, first]), "proprio": proprio}) == expected(second, first)


def test_a_copy_of_the_file_alone_serves_a_policy_with_memory(tmp_path):
    export = unpacked("format-2-networks", tmp_path)
    shutil.copy(serve.__file__, tmp_path)
    about = json.loads((export / "policy.json").read_text())
    obs = {name: np.ones(entry["shape"], entry["dtype"]) for name, entry in about["inputs"].items()}
    first, carry = direct(export, **obs, carry=np.zeros(about["memory"]["size"], np.float32))
    second, _ = direct(export, **obs, carry=carry[0])
    assert (first != second).any()
    with serving(export, program=(sys.executable, "serve.py"), cwd=tmp_path) as url, connect(url) as client:
        client.recv()
        np.testing.assert_array_equal(
            [ask(client, obs | {"reset": step == 2}) for step in range(3)], [first, second, first]
        )


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (pack({"side": np.zeros((48, 48, 3), np.uint8)}), r"needs \['proprio', 'side'\]"),
        (pack({"side": np.zeros((48, 48, 3)), "proprio": [0, 0]}), "'side' must hold numbers of type uint8"),
        (pack({"side": np.zeros((48, 48, 3), np.uint8), "proprio": [0, 1e300]}), "'proprio' must hold finite"),
        (pack({"side": np.zeros((48, 48, 3), np.uint8), "proprio": [0, np.nan]}), "'proprio' must hold finite"),
        (pack({"side": np.zeros((9, 9, 3), np.uint8), "proprio": [0, 0]}), r"shape \(48, 48, 3\), not \(9, 9, 3\)"),
        (pack({"proprio": {b"__ndarray__": True, b"data": b"1" * 8, b"dtype": "O", b"shape": [1]}}), "not msgpack"),
        (pack([1, 2]), "must be a dict"),
        ("hello", "not msgpack"),
    ],
    ids=range(8),
)
def test_a_wrong_message_is_answered_with_the_reason(url, message, reason):
    with connect(url) as client:
        client.recv()
        client.send(message)
        assert re.search(reason, client.recv())


def test_it_refuses_large_messages_and_web_pages_and_stays_up(url):
    with connect(url) as client, pytest.raises(ConnectionClosed, match="too big"):
        client.recv()
        client.send(bytes(2**20 + 1))
        client.recv()
    with pytest.raises(InvalidStatus, match="403"):
        connect(url, origin="http://127.0.0.1:1")
    assert urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http{url[2:]}/healthz").read() == b"OK\n"


def test_ctrl_c_stops_it_while_a_robot_is_connected(cartpole):
    line = [sys.executable, "-P", serve.__file__, str(cartpole), "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        with connect(re.search(r"ws://[\d.:]+", server.stdout.readline())[0]) as client:
            client.recv()
            server.send_signal(signal.SIGINT)
            with pytest.raises(ConnectionClosed):
                client.recv(timeout=30)
        assert server.wait() == -signal.SIGINT


@pytest.mark.parametrize(("old", "new"), [('"inputs"', '"imputs"'), ('"cameras"', '"views"'), ("float32", "float64")])
def test_an_export_that_cannot_run_is_refused_at_once(cartpole, tmp_path, old, new):
    shutil.copy(cartpole / "policy.onnx", tmp_path)
    (tmp_path / "policy.json").write_text((cartpole / "policy.json").read_text().replace(old, new))
    with pytest.raises(ValueError, match="not a whole export"):
        serve.Export(tmp_path)


def test_scores_are_not_written_over_the_export(cartpole):
    with pytest.raises(UserError, match="something other than scores"):
        cli(*["train", "eval", "--policy", str(cartpole), "--json", str(cartpole / "policy.json")])


def test_a_folder_that_is_no_export_is_named(tmp_path):
    result = command("train", "serve", tmp_path)
    assert result.returncode == 2 and result.stderr.startswith(f"error: {tmp_path} is not a whole export")


@pytest.mark.slow
def test_the_export_its_server_and_its_run_score_alike(cpu, url, cartpole, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for policy in (url, cartpole, cartpole.parent / "sac"):
        cli(*["train", "eval", "--policy", str(policy), "--episodes", "3", "--videos", "0", "--physics", "mujoco"])
    results = []
    for number in (1, 2, 3):
        rows = map(json.loads, Path(f"scores/cartpole-{number}/episodes.jsonl").read_text().splitlines())
        results.append([row["reward"] for row in sorted(rows, key=lambda row: row["episode"])])
    np.testing.assert_allclose(results, [results[0]] * 3, atol=1e-3)
    assert len(set(results[0])) == 3


def test_openpis_own_client(url, cartpole, openpi_python):
    action = float(subprocess.check_output([openpi_python, "-I", "-c", OPENPI_CLIENT, url]))
    inputs = {"side": np.full((48, 48, 6), 7, np.uint8), "proprio": np.array([0.3, -0.2], np.float32)}
    assert action == pytest.approx(direct(cartpole, **inputs)[0].item(), abs=1e-6)
