"""Write the Python stubs of the protos: `python protos/generate.py core`."""

import sys
from pathlib import Path

from grpc_tools import protoc

PROTOS = Path(__file__).parent


def generate(output_directory: Path) -> int:
    outputs = [f"--{kind}_out={output_directory}" for kind in ("python", "pyi", "grpc_python")]
    return int(protoc.main(["protoc", f"-I{PROTOS}", *outputs, "icdserve/v1/coder.proto"]))


if __name__ == "__main__":
    sys.exit(generate(Path(sys.argv[1])))
