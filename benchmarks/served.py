"""tritonpack beside the textbook Triton recipe: the same binary, CPUs, texts and 32 clients, in turns.

The recipe runs at the best of its settings, found by a short run of each.
"""

import statistics
import time
from itertools import product

from benchmarks import closed_loop, workloads
from benchmarks.builds import built
from benchmarks.memory import megabytes
from benchmarks.textbook import recipe
from tritonpack.serve.supervisor import Server, Settings
from tritonpack_ensemble.host import cpu_name, usable_cpus

CLIENTS = 32


def main() -> None:
    parser = workloads.parser(__doc__, needs_data=False)
    parser.add_argument("--model", default=workloads.DEFAULT_MODEL)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not options.data:
        print("No --data was given, so the texts are the built-in ones.")
        options.work /= "built-in"
        options.data = workloads.Data.built_in(options.work)
    name, texts, cpus = options.model.rpartition("/")[2], options.data.texts("tickets"), usable_cpus()
    repository = built(options.work, name, options.model, options.data.path("tickets"))
    exported = options.work / f"{name}.textbook"
    recipe.export(options.model, exported)
    print(f"{cpu_name()}, {cpus} CPUs, shared with the clients")

    def trial(setting: recipe.Setting) -> float:
        with recipe.serve(exported, setting) as (port, _):
            speed = closed_loop.measure(port, recipe.MODEL, texts, CLIENTS, 3).per_second
        print(f"  textbook, {setting}: {speed:,.0f} texts/s")
        return speed

    layouts = dict.fromkeys([(1, cpus), (cpus, 1)])
    choices = product(["dynamic-int8", "fp32"], layouts, [8, 32])
    best = max((recipe.Setting(precision, *layout, batch) for precision, layout, batch in choices), key=trial)

    with recipe.serve(exported, best) as (port, textbook):
        start = time.monotonic()
        with Server(Settings(repository), print) as ours:
            print(f"Ready in {time.monotonic() - start:.1f} s")
            servers = {f"textbook ({best})": (port, recipe.MODEL), "tritonpack": (ours.ports.http, name)}
            runs = {label: [] for label in servers}
            for _, label in product(range(options.rounds), servers):
                runs[label].append(closed_loop.measure(*servers[label], texts, CLIENTS, options.seconds))
            memory = [megabytes(process.pid) for process in (textbook, ours.triton)]
    medians = []
    for (label, results), size in zip(runs.items(), memory, strict=True):
        speeds = sorted(result.per_second for result in results)
        medians.append(statistics.median(speeds))
        p99 = statistics.median(result.p99_ms for result in results)
        print(
            f"{label}: {medians[-1]:,.0f} texts/s ({speeds[0]:,.0f} to {speeds[-1]:,.0f}), "
            f"P99 {p99:.0f} ms, {size:,.0f} MB"
        )
    print(f"tritonpack answers {medians[1] / medians[0]:.2f} times as many texts a second")


if __name__ == "__main__":
    main()
