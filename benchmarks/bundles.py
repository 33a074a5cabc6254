"""A signed and encrypted bundle's size, and what it adds to the time until `serve` is ready.

The exit status is 1 unless an int8 bundle is under 25% of the checkpoint's size, and each bundle adds under 2 s.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import psutil
from huggingface_hub import hf_hub_download

from tritonpack.bundle.keys import generate
from tritonpack.bundle.packing import pack
from tritonpack.repository.layout import find
from tritonpack.scratch import scratch


def start(*source: object) -> tuple[float, float]:
    """The seconds until it is ready: by the clock, and of CPU in all its processes."""
    ports = [f"--{each}-port=0" for each in ("http", "grpc", "metrics")]
    words, began = [sys.executable, "-m", "tritonpack", "serve", *ports, *map(str, source)], time.monotonic()
    with psutil.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        said = ""
        while "Ready" not in said:
            said += server.stdout.readline() or sys.exit(said)
        seconds = time.monotonic() - began
        cpu = sum(sum(each.cpu_times()[:4]) for each in (server, *server.children(recursive=True)))
        server.terminate()
        server.communicate()
    return seconds, cpu


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repository", type=Path, default=Path("build/bench/BERT-base"), help="as `make bench` built")
    parser.add_argument("--name", default="BERT-base", help="a model from the hub, with int8")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    version = find(options.repository, options.name)
    source = version.manifest().source
    checkpoint = Path(hf_hub_download(source.model, "model.safetensors", revision=source.revision)).stat().st_size
    with scratch() as folder:
        signer, recipient = generate("signing", folder / "sender"), generate("encryption", folder / "site")
        sources, sizes = {"repository": ("--repository", options.repository, "--model", options.name)}, {}
        for title, only in (("int8 alone", ["int8"]), ("with the fallback", [])):
            pack(version, bundle := folder / f"{title}.bundle", only, folder / "sender", [recipient])
            sources[title] = "--bundle", bundle, "--trust", signer, "--decrypt-key", folder / "site"
            sizes[title] = bundle.stat().st_size
        rounds = [{title: start(*words) for title, words in sources.items()} for _ in range(options.rounds)]
    print(f"The checkpoint has {checkpoint / 1e6:.1f} MB. Times are medians of {options.rounds} rounds.")
    print(f"From the repository, the server is ready in {median(each['repository'][0] for each in rounds):.2f} s.")
    met = sizes["int8 alone"] < 0.25 * checkpoint
    for title, size in sizes.items():
        added, cpu = (median(each[title][kind] - each["repository"][kind] for each in rounds) for kind in (0, 1))
        print(f"{title}: {size / 1e6:.1f} MB ({size / checkpoint:.1%}), adds {added:.2f} s ({cpu:.2f} s of CPU)")
        met &= added < 2
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
