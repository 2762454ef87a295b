"""The `mjxsim` script. It lives here so that `mjxsim train serve` can start without importing JAX."""

import importlib.util
import signal
import sys
from typing import NoReturn


def main() -> None:
    if sys.argv[1:3] == ["train", "serve"]:
        serve_and_exit(sys.argv[3:])
    try:
        import mjxsim.__main__
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    mjxsim.__main__.main()


def serve_and_exit(arguments: list[str]) -> NoReturn:
    if not all(map(importlib.util.find_spec, ("msgpack", "onnxruntime", "websockets"))):
        print('error: serving needs more packages; install them with: pip install "mjxsim[serve]"', file=sys.stderr)
        sys.exit(2)
    from train import serve

    sys.exit(serve.main(arguments))
