"""`accelcheck stream`: the verifier, on a model that Vela compiled elsewhere."""

from pathlib import Path

from accelcheck import BadInput, CompilerFailure, Unsupported
from accelcheck.plugin import printable
from accelcheck_tflite.model import read_any_tflite, read_tflite
from accelcheck_vela.compiler import read_output
from accelcheck_vela.programs import programs
from accelcheck_vela.stream.check import check_streams


def check_compiled(path: Path, source: Path | None) -> int:
    compiled = read_any_tflite(path).graphs
    database = path.with_name(f"{path.stem.removesuffix('_vela')}_debug.xml")
    if source and not database.is_file():
        raise BadInput(f"--source needs {database}, which Vela writes under --enable-debug-db")
    try:
        found = programs(compiled, read_tflite(source).graphs, read_output(database)) if source else programs(compiled)
    except CompilerFailure as error:
        raise BadInput(f"unable to read {path}: {error}") from None
    check, listing = check_streams(found)
    if check.status == "skipped":
        raise Unsupported(f"{path} was not checked: {check.message}")
    print(printable(f"{listing}\n{check.status.upper()}: {check}"))
    return int(check.status == "failed")
