"""Run the named benchmarks, or all of them."""

import argparse

import skftrl

from . import (
    accuracy,
    cases,
    cluster,
    decisions,
    files,
    inference,
    scaling,
    serving,
    streams,
    timing,
)

CASES = {
    case.__name__: case
    for case in (
        accuracy.accuracy,
        decisions.decisions,
        cases.one_pass,
        cases.defaults,
        cases.options,
        cases.classes,
        cases.shapes,
        cases.prediction,
        scaling.threads,
        scaling.wide,
        cases.search,
        cases.factors,
        cases.strings,
        files.files,
        files.hashing,
        inference.inference,
        streams.streams,
        cases.single_rows,
        serving.onnx,
        cases.growth,
        cluster.cluster,
        cluster.blocks,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=timing.most_rounds, help="at most so many")
    arguments = parser.parse_args()
    names, timing.most_rounds = arguments.cases or list(CASES), arguments.rounds
    if unknown := set(names) - set(CASES):
        parser.error(f"no benchmark is named {', '.join(unknown)}")
    skftrl.show_versions()
    print()
    for name in names:
        CASES[name]()
