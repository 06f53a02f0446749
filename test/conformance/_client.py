"""What the comparisons of imported models share: uploading, running and reporting."""

import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
import onnxruntime
from bench import harness

Connection: TypeAlias = harness.Connection

onnxruntime.set_default_logger_severity(4)


def save(connection: Connection, model: Path | bytes, **options: Any) -> None:
    """Imports a folder or a file's content as the live version of model m."""
    if isinstance(model, Path):
        files = [path for path in model.rglob("*") if path.is_file()]
        paths = [str(path.relative_to(model)) for path in files]
        contents = [path.read_bytes() for path in files]
    else:
        paths, contents = ["model"], [model]
    connection.execute(
        "SELECT tgraph.save('m', tgraph.import_files(%s, %b, %s))",
        (paths, contents, json.dumps(options)),
    )


def column(connection: Connection, query: str, *parameters: object) -> list[Any]:
    return [row[0] for row in connection.execute(query, parameters or None)]


def literal(array: np.ndarray) -> str:
    return f"{array.dtype}:{json.dumps(array.tolist())}"


def compare(what: str, got: Any, want: Any) -> None:
    got, want = np.asarray(got), np.asarray(want)
    if got.shape != want.shape:
        raise AssertionError(f"{what}: shape {got.shape}, not {want.shape}")
    if want.dtype.kind == "f":
        np.testing.assert_allclose(got.astype(float), want, 1e-4, 1e-5, err_msg=what)
    else:
        np.testing.assert_array_equal(got, want, err_msg=what)


def exported_session(connection: Connection) -> onnxruntime.InferenceSession:
    """Model m's export, checked and loaded in ONNX Runtime."""
    (exported,) = column(connection, "SELECT tgraph.export('m')")
    onnx.checker.check_model(onnx.load_from_string(exported), full_check=True)
    return onnxruntime.InferenceSession(exported)


def check_tensors(connection: Connection, x: np.ndarray, want: np.ndarray) -> None:
    """Model m must answer a batch with want: as a whole, row by row, and after an export."""
    run = "SELECT value::jsonb FROM tgraph.run('m', ARRAY[%s::tensor])"
    compare("run", column(connection, run, literal(x))[0], want)
    predict = "SELECT predict_tensor('m', x::tensor)::jsonb FROM unnest(%s::text[]) x"
    compare("predict", column(connection, predict, [literal(row) for row in x]), want)
    session = exported_session(connection)
    compare("export", session.run(None, {session.get_inputs()[0].name: x})[0], want)


def run_cases(
    title: str, cases: Mapping[str, Any], check: Callable[[Connection, str, Any], None]
) -> int:
    """Runs the cases whose names contain an argument of the command, or else all of them."""
    connection = harness.connect()
    names = [name for name in cases if any(word in name for word in sys.argv[1:] or [""])]
    failed = 0
    for name in names:
        try:
            with connection.transaction(force_rollback=True):
                check(connection, name, cases[name])
        except Exception as error:
            failed += 1
            print(f"{name}: {' '.join(str(error).split())[:400]}", flush=True)
    print(f"{title}: {len(names) - failed} passed, {failed} failed")
    return 1 if failed else 0
