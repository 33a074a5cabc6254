"""Each precision of published models, through the server, beside the reference library."""

from benchmarks import cases, workloads
from benchmarks.builds import only
from tritonpack.repository.layout import find
from tritonpack.serve.supervisor import Server, Settings
from tritonpack_client import Client


def main() -> None:
    for case in cases.chosen(workloads.parser(__doc__)):
        repository, rows = case.repository(), case.scored()
        expected = case.theirs(rows, 8)
        print(f"{case.name}, {case.metric}\n  reference  {case.score(expected):.4f}")
        for variant in find(repository, case.name).manifest().variants:
            if not variant.graphs:
                print(f"  {variant.precision:9}  failed the gate: {variant.trials[0].verdict.failures[0]}")
                continue
            with only(repository, case.name, variant.precision) as copy, Server(Settings(copy)) as server:
                found = case.ours(Client(case.name, server.grpc_url, timeout=600), rows)
            print(f"  {variant.precision:9}  {case.score(found):.4f}  {case.match(expected, found)}", flush=True)


if __name__ == "__main__":
    main()
