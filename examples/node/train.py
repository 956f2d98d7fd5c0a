"""Learn which flights arrive late, and export the pipeline for server.js."""

import sys
from pathlib import Path

from sklearn.pipeline import Pipeline, make_pipeline

from skftrl import FieldHasher, FTRLClassifier
from skftrl.onnx import export


def save(model: Pipeline, path: Path) -> None:
    """Node's runtime cannot read a graph's metadata, so the fields go into a file beside it."""
    graph = export(model)
    path.with_suffix(".onnx").write_bytes(graph.SerializeToString())
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    path.with_suffix(".json").write_text(metadata["skftrl.fields"])


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1]))
    from _flights import load_raw_flights

    flights, delay = load_raw_flights()
    model = make_pipeline(FieldHasher(infer=True), FTRLClassifier()).fit(flights, delay > 15)
    save(model, Path(__file__).with_name("flights"))
